"""Reserving and settling budgets.

Reservations are the truth. A tally is their running total over one window of one account, kept so
that a check costs the same however many runs the window holds. One account can have overlapping
tallies (its period was changed, or its automations live in different zones), so a tally starts from
the reservations already there, and every change goes to each tally that covers its moment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from watchbill.base.errors import Refused
from watchbill.config.policy import Budget, BudgetScope
from watchbill.ledger import Query, Tx, constant
from watchbill.ledger.lifecycle import Lifecycle
from watchbill.ledger.schema import Moment, Prose, choice, metadata, required
from watchbill.policy.rules import Subject
from watchbill.policy.windows import Window


class ReservationState(StrEnum):
    RESERVED = "reserved"
    FINALISED = "finalised"
    RELEASED = "released"


RESERVATION = Lifecycle(
    {ReservationState.RESERVED: {ReservationState.FINALISED, ReservationState.RELEASED}}
)
_MEASURES = ("runs", "tokens", "microdollars")

reservations = sa.Table(
    "reservations",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    required("account", Prose),
    required("charged_at", Moment),
    required("terms", sa.Text),
    choice("state", ReservationState),
    *(required(measure, sa.BigInteger) for measure in _MEASURES),
    sa.Index(None, "account", "charged_at"),
)

tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("account", Prose, primary_key=True),
    sa.Column("ends_at", Moment, primary_key=True),
    sa.Column("starts_at", Moment, primary_key=True),
    *(required(measure, sa.BigInteger) for measure in _MEASURES),
)

_AMOUNT = [reservations.c[measure] for measure in _MEASURES]
_CHARGED = sa.select(reservations.c.key, reservations.c.account, reservations.c.charged_at)
_TERMS = Query(_CHARGED.add_columns(reservations.c.terms), among=reservations.c.key)
_UNSETTLED = Query(
    _CHARGED.add_columns(*_AMOUNT).where(reservations.c.state == ReservationState.RESERVED),
    among=reservations.c.key,
)
_THIS = reservations.c.key == sa.bindparam("this")
_SETTLE = {
    state: constant(RESERVATION.move(reservations, state).where(_THIS))
    for state in (ReservationState.FINALISED, ReservationState.RELEASED)
}
_FINALISE_BARE_RUN = _SETTLE[ReservationState.FINALISED].filter_by(tokens=0, microdollars=0)
_OPEN_TALLIES = Query(
    tallies.select().where(tallies.c.ends_at > sa.bindparam("after")), among=tallies.c.account
)
_SUMS = (
    sa.select(reservations.c.account, *(sa.func.sum(reservations.c[m]) for m in _MEASURES))
    .where(reservations.c.charged_at >= sa.bindparam("start"))
    .where(reservations.c.charged_at < sa.bindparam("end"))
    .group_by(reservations.c.account)
)


class Amount(NamedTuple):
    runs: int = 0
    tokens: int = 0
    microdollars: int = 0

    def plus(self, other: "Amount", times: int = 1) -> "Amount":
        return Amount(
            self.runs + times * other.runs,
            self.tokens + times * other.tokens,
            self.microdollars + times * other.microdollars,
        )

    def fits(self, budget: Budget) -> bool:
        return (
            self.runs <= budget.runs
            and (budget.tokens is None or self.tokens <= budget.tokens)
            and (budget.cost is None or self.microdollars <= microdollars(budget.cost))
        )


class Charge(NamedTuple):
    key: str
    account: str
    budget: Budget
    window: Window
    at: datetime
    amount: Amount


class Answer(StrEnum):
    RESERVED = "reserved"
    REPLAYED = "replayed"
    SPENT = "spent"


class Use(NamedTuple):
    """What a run really used. None keeps the whole of what was reserved."""

    tokens: int | None = None
    cost: float | None = None


_NOTHING = Use(0, 0)


def microdollars(cost: float) -> int:
    return round(cost * 1_000_000)


def account_for(name: str, budget: Budget, subject: Subject) -> str:
    """Which counter of the named budget a subject draws on."""
    if budget.scope is BudgetScope.GLOBAL:
        return name
    return f"{name} {subject.workspace if budget.scope is BudgetScope.WORKSPACE else subject}"


def reserve(tx: Tx, charges: Sequence[Charge]) -> list[Answer]:
    """Reserve each charge that its window has room for, in order."""
    if not charges:
        return []
    stored = tx.fetch(_TERMS, keys=[charge.key for charge in charges])
    known = {row[0]: row[1:] for row in stored}
    totals = _open_tallies(tx, charges)
    answers, accepted = [], []
    for charge in charges:
        key, account, budget, window, at, amount = charge
        wanted, total = (account, at, _terms(amount)), totals[account]
        if key in known:
            if known[key] != wanted:
                message = f"The key {key} has reserved a budget on other terms."
                raise Refused("reservation-conflict", message, "Use a new key.")
            answers.append(Answer.REPLAYED)
        elif (raised := total[window].plus(amount)).fits(budget):
            for other in total:
                if other != window and other.covers(at):
                    total[other] = total[other].plus(amount)
            total[window], known[key] = raised, wanted
            accepted.append(charge)
            answers.append(Answer.RESERVED)
        else:
            answers.append(Answer.SPENT)
    tx.insert(reservations, list(map(_reservation_row, accepted)), state=ReservationState.RESERVED)
    _add_to_tallies(tx, [(charge.account, charge.at, charge.amount) for charge in accepted])
    return answers


def finalise(tx: Tx, uses: Mapping[str, Use]) -> None:
    """Settle reservations to what was used. One that is settled already stays as it is."""
    # Work that neither reserved nor used tokens or money changes no tally, so nothing is read.
    bare = [{"this": key} for key, use in uses.items() if use == _NOTHING]
    if tx.each(_FINALISE_BARE_RUN, bare) < len(uses):
        _settle(tx, uses, ReservationState.FINALISED)


def release(tx: Tx, keys: Iterable[str]) -> None:
    """Give reservations back whole. Only for work that certainly sent nothing."""
    _settle(tx, dict.fromkeys(keys, _NOTHING), ReservationState.RELEASED)


def held_by(tx: Tx, key: str) -> Amount:
    row = tx.row(sa.select(*_AMOUNT).filter_by(key=key))
    return Amount(*row) if row else Amount()


def spent(tx: Tx, account: str, window: Window) -> Amount:
    return _sum_reservations(tx, [account], window).get(account, Amount())


def tallied(tx: Tx, account: str, window: Window) -> Amount:
    """The same as `spent`, read from the window's tally if it has one."""
    query = sa.select(*(tallies.c[measure] for measure in _MEASURES))
    row = tx.row(query.filter_by(account=account, starts_at=window.start, ends_at=window.end))
    return Amount(*row) if row else spent(tx, account, window)


def _settle(tx: Tx, uses: Mapping[str, Use], state: ReservationState) -> None:
    updates, changes = [], []
    for key, account, charged_at, *reserved in tx.fetch(_UNSETTLED, keys=uses):
        use, held = uses[key], Amount(*reserved)
        final = Amount(
            held.runs if state is ReservationState.FINALISED else 0,
            held.tokens if use.tokens is None else use.tokens,
            held.microdollars if use.cost is None else microdollars(use.cost),
        )
        updates.append({"this": key, **final._asdict()})
        if final != held:
            changes.append((account, charged_at, final.plus(held, times=-1)))
    tx.exactly(_SETTLE[state], updates)
    _add_to_tallies(tx, changes)


def _open_tallies(tx: Tx, charges: Sequence[Charge]) -> dict[str, dict[Window, Amount]]:
    """Every tally that these charges can touch, after making those that are missing."""
    totals: dict[str, dict[Window, Amount]] = defaultdict(dict)
    wanted = {(charge.account, charge.window) for charge in charges}
    charged, earliest = (account for account, _ in wanted), min(c.at for c in charges)
    for account, end, start, *total in tx.fetch(_OPEN_TALLIES, keys=charged, after=earliest):
        totals[account][Window(start, end)] = Amount(*total)
    missing = defaultdict(set)
    for account, window in wanted:
        if window not in totals[account]:
            missing[window].add(account)
    rows = []
    for window, accounts in missing.items():
        sums = _sum_reservations(tx, accounts, window)
        for account in accounts:
            totals[account][window] = sums.get(account, Amount())
            key = {"account": account, "starts_at": window.start, "ends_at": window.end}
            rows.append(key | totals[account][window]._asdict())
    tx.insert(tallies, rows)
    return totals


def _sum_reservations(tx: Tx, accounts: Iterable[str], window: Window) -> dict[str, Amount]:
    rows = tx.rows_for(_SUMS, reservations.c.account, accounts, start=window.start, end=window.end)
    return {account: Amount(*map(int, sums)) for account, *sums in rows}


_ADD = constant(
    tallies.update()
    .where(
        tallies.c.account == sa.bindparam("of"),
        tallies.c.ends_at > sa.bindparam("at"),
        tallies.c.starts_at <= sa.bindparam("at"),
    )
    .values(
        {measure: tallies.c[measure] + sa.bindparam(f"more_{measure}") for measure in _MEASURES}
    )
)


def _add_to_tallies(tx: Tx, changes: Iterable[tuple[str, datetime, Amount]]) -> None:
    merged: dict[tuple[str, datetime], Amount] = defaultdict(Amount)
    for (account, at, amount), times in Counter(changes).items():
        merged[account, at] = merged[account, at].plus(amount, times)
    rows = [
        {"of": account, "at": at, **{f"more_{name}": n for name, n in more._asdict().items()}}
        for (account, at), more in merged.items()
    ]
    tx.each(_ADD, rows)


@lru_cache(maxsize=64)
def _terms(amount: Amount) -> str:
    return f"{amount.runs}/{amount.tokens}/{amount.microdollars}"


def _reservation_row(charge: Charge) -> dict[str, object]:
    key, account, _, _, at, amount = charge
    return {
        "key": key,
        "account": account,
        "charged_at": at,
        "terms": _terms(amount),
        "runs": amount.runs,
        "tokens": amount.tokens,
        "microdollars": amount.microdollars,
    }
