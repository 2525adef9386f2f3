"""Rules: approved advice, which is never edited and grants nothing.

A prompt gets only the one active rule of its own automation and scope. A run is attributed to a
rule only if the prompt that held the rule was sent.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from fractions import Fraction

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.executors.executor import Addition
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput, Refused
from watchbill.base.records import Record
from watchbill.learning import episodes, notices, operations, tables
from watchbill.learning.guidance import reach
from watchbill.learning.guidance.reach import OutOfReach
from watchbill.learning.operations import Done
from watchbill.learning.proofs import Tally
from watchbill.learning.states import RULE, RuleState
from watchbill.learning.tables import exposures, in_scope, rules
from watchbill.ledger import Tx
from watchbill.ledger.database import Row, fields_of
from watchbill.ledger.prefixes import expand
from watchbill.policy import audit

MIN_JUDGED = 5
TOO_MANY_MISSED = Fraction(40, 100)
MAX_PROMPT_BYTES = 4096

_ID_PREFIX = "G-"
_HEADING = "Advice that the owner approved for this task. It grants no tool or permission:\n"
MAX_ADVICE_BYTES = MAX_PROMPT_BYTES - len(_HEADING)

_ACTIVE = rules.select().where(rules.c.state == RuleState.ACTIVE)


class Rule(Record):
    id: str
    version: int
    state: RuleState
    automation_id: str
    scope: Scope
    advice: str
    baseline: Tally
    """The verdicts that made its automation a candidate."""
    attributed: Tally
    """The verdicts on runs whose prompt held it, as they stand now."""
    exposures: int
    unhelpful: bool
    out_of_reach: OutOfReach | None
    """Why no run gets it, although it is active."""
    approved_at: datetime
    retired_at: datetime | None
    retired_by: str | None


def misses_too_often(tally: Tally) -> bool:
    return tally.judged >= MIN_JUDGED and Fraction(tally.missed, tally.judged) >= TOO_MANY_MISSED


def is_unhelpful(attributed: Tally, baseline: Tally) -> bool:
    gained = attributed.missed * baseline.judged < baseline.missed * attributed.judged
    return misses_too_often(attributed) and not gained


def listed(tx: Tx, *, scope: Scope | None = None, retired_too: bool = False) -> list[Rule]:
    """Oldest first."""
    query = (rules.select() if retired_too else _ACTIVE).order_by(rules.c.approved_at, rules.c.id)
    return [
        _rule(tx, row) for row in tx.rows(query.where(in_scope(rules, scope)) if scope else query)
    ]


def find(tx: Tx, typed: str) -> Rule:
    """A rule by the start of its id, or the only active one of the automation with this id."""
    if len(its_own := tx.rows(_ACTIVE.filter_by(automation_id=typed.strip()))) == 1:
        return _rule(tx, its_own[0])
    rest = typed.strip().lower().removeprefix(_ID_PREFIX.lower())
    remedy = "`watchbill guidance list` shows them."
    if its_own:
        message = f"{typed.strip()} has advice in {len(its_own)} scopes, so give a rule's id."
        raise BadInput("ambiguous-id", message, remedy)
    if not re.fullmatch("[0-9a-f]*", rest):
        message = f"{typed[:100]!r} is neither a rule nor an automation that has active advice."
        raise BadInput("not-found", message, remedy)
    found = expand(tx, rules.c.id, rest and _ID_PREFIX + rest, "rule", remedy)
    return _rule(tx, tx.rows(rules.select().filter_by(id=found))[0])


def ever_made(tx: Tx, scope: Scope, automation_id: str) -> list[RuleState]:
    query = sa.select(rules.c.state).where(in_scope(rules, scope))
    return [row.state for row in tx.rows(query.filter_by(automation_id=automation_id))]


def add(tx: Tx, key: str, scope: Scope, automation_id: str, advice: str, baseline: Tally) -> None:
    rule_id = _ID_PREFIX + key[:10]
    row = {
        "id": rule_id,
        "version": 1,
        "state": RuleState.ACTIVE,
        "automation_id": automation_id,
        "advice": advice,
        "baseline_judged": baseline.judged,
        "baseline_missed": baseline.missed,
        "approved_at": tx.now,
    }
    tx.insert(rules, [row | vars(scope)])
    audit.record(tx, [audit.Event(audit.OWNER, "advise", rule_id, "done", automation_id)])


def check_advice(advice: str) -> None:
    if not advice:
        raise BadInput("no-advice", "The advice is empty.", "Say what should be done differently.")
    if len(advice.encode()) > MAX_ADVICE_BYTES:
        message = f"The advice is longer than {MAX_ADVICE_BYTES:,} bytes."
        raise BadInput("advice-too-long", message, "Shorten it, or change the prompt itself.")


def retire(tx: Tx, typed: str, actor: str = audit.OWNER) -> Rule:
    rule = find(tx, typed)
    if rule.state is RuleState.ACTIVE:
        move = RULE.move(rules, RuleState.RETIRED).filter_by(id=rule.id, version=rule.version)
        tx.exactly(move, [{"version": rule.version + 1, "retired_at": tx.now, "retired_by": actor}])
        audit.record(tx, [audit.Event(actor, "retire", rule.id, "done", str(rule.attributed))])
    return find(tx, rule.id)


def roll_back(
    ctx: WriteContext, rule_id: str, *, version: int, operation_id: str, actor: str
) -> Done:
    """Retire a rule only if the verdicts of this very transaction show that it does not help."""

    def act() -> str:
        rule = find(ctx.tx, rule_id)
        if rule.version != version or not rule.unhelpful:
            message = f"The rule {rule_id} has changed, or its verdicts no longer speak against it."
            raise Refused("rollback-unfounded", message, "See `watchbill guidance list`.")
        retire(ctx.tx, rule_id, actor)
        text = f"With it, {rule.attributed}. Before it, {rule.baseline}."
        title = f"{rule.automation_id}: the advice {rule_id} did not help, and was retired"
        notices.post(ctx, rule.scope, topic=f"retired:{rule_id}", title=title, text=text)
        return "rule-retired"

    return operations.once(ctx.tx, operation_id, {"rule": rule_id, "version": version}, act)


def contribute(tx: Tx, batch: Sequence[Definition]) -> list[Addition | None]:
    active = {
        (row.automation_id, row.workspace, row.preset): Addition(
            id=row.id, text=_HEADING + row.advice
        )
        for row in tx.rows_for(_ACTIVE, rules.c.automation_id, (each.id for each in batch))
    }
    return [active.get((each.id, each.workspace, each.preset)) for each in batch]


def record_exposures(ctx: WriteContext, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    rows = [
        {"rule_id": sent, "run_id": claim.task.id}
        for claim, receipt in ended
        for sent in receipt.additions_sent
        if sent.startswith(_ID_PREFIX) and claim.task.is_production
    ]
    ctx.tx.insert(exposures, rows)


def _rule(tx: Tx, row: Row) -> Rule:
    exposed = sa.select(exposures.c.run_id).filter_by(rule_id=row.id)
    attributed = Tally.of(episodes.proven(tx, tables.episodes.c.run_id.in_(exposed)))
    baseline = Tally(row.baseline_judged, row.baseline_missed)
    scope, is_active = Scope(row.workspace, row.preset), row.state is RuleState.ACTIVE
    return Rule(
        **fields_of(Rule, row),
        scope=scope,
        baseline=baseline,
        attributed=attributed,
        exposures=tx.value(exposed.with_only_columns(sa.func.count())),
        out_of_reach=reach.lost(tx, scope, row.automation_id) if is_active else None,
        unhelpful=is_unhelpful(attributed, baseline),
    )
