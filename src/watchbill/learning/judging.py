"""Giving a verdict, with everything that follows from one."""

from watchbill.automations.engine import Engine
from watchbill.automations.runs import history
from watchbill.automations.runs.history import Run
from watchbill.automations.write_context import WriteContext
from watchbill.learning import proofs, queue, verdicts
from watchbill.learning.promotion import trials
from watchbill.learning.states import Verdict
from watchbill.learning.verdicts import Standing
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable


def judge(
    engine: Engine, typed: str, verdict: str, *, comment: str = "", saw_revision: int | None = None
) -> Standing:
    """Record a verdict, and learn from it at once so that no daemon is needed.

    Repeating a verdict adds nothing to the record, but gives its dead letter another try. A
    withdrawal also clears a dead letter that cannot be fixed, since it would teach nothing.
    """
    said = Verdict.parse(verdict, "a verdict", "invalid-verdict")
    comment = engine.instance.secrets().redact(storable(comment.strip()))
    with engine.write() as ctx:
        run = verdicts.judgeable(ctx.tx, typed)
        effects = give(ctx, run, said, comment, saw_revision)
        return verdicts.standing(ctx.tx, run).but(effects=tuple(effects))


def give(ctx: WriteContext, run: Run, said: Verdict, comment: str, saw: int | None) -> list[str]:
    """`judge`, within the transaction of a decision that is a verdict too."""
    tx = ctx.tx
    is_news = verdicts.record(tx, run, said, comment, saw)
    effects = trials.hear_of_verdict(ctx, run.run_id)
    if run.status in proofs.EVIDENCE and (is_news or queue.find(tx, run.run_id)):
        queue.put(tx, run.run_id)
        queue.work_on(ctx, run.run_id)
    if said is Verdict.WITHDRAW and proofs.of_run(tx, run.run_id) is None:
        queue.discard(tx, run.run_id)
    return effects


def look_up(tx: Tx, typed: str) -> Standing:
    return verdicts.standing(tx, history.brief(tx, history.expand_id(tx, typed)))
