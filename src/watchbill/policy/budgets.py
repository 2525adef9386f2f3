"""Reserving and settling budgets.

Reservations are the truth. A tally is their running total over one window of one account, kept so
that a check costs the same however many runs the window holds. One account can have overlapping
tallies (its period was changed, or its automations live in different zones), so a tally starts from
the reservations already there, and every change goes to each tally that covers its moment.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from watchbill.config.policy import Budget, BudgetScope
from watchbill.errors import Refused
from watchbill.ledger import Tx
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

_RESERVATIONS = reservations.select()
_UNSETTLED = _RESERVATIONS.where(reservations.c.state == ReservationState.RESERVED)
_SETTLE = {
    state: RESERVATION.move(reservations, state).where(reservations.c.key == sa.bindparam("this"))
    for state in (ReservationState.FINALISED, ReservationState.RELEASED)
}
_OPEN_TALLIES = tallies.select().where(tallies.c.ends_at > sa.bindparam("after"))
_SUMS = (
    sa.select(reservations.c.account, *(sa.func.sum(reservations.c[m]) for m in _MEASURES))
    .where(reservations.c.charged_at >= sa.bindparam("start"))
    .where(reservations.c.charged_at < sa.bindparam("end"))
    .group_by(reservations.c.account)
)


@dataclass(frozen=True)
class Amount:
    runs: int = 0
    tokens: int = 0
    microdollars: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            self.runs + other.runs,
            self.tokens + other.tokens,
            self.microdollars + other.microdollars,
        )

    def __neg__(self) -> "Amount":
        return Amount(-self.runs, -self.tokens, -self.microdollars)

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

    @property
    def terms(self) -> str:
        return f"{self.amount.runs}/{self.amount.tokens}/{self.amount.microdollars}"


class Answer(StrEnum):
    RESERVED = "reserved"
    REPLAYED = "replayed"
    SPENT = "spent"


class Use(NamedTuple):
    """What a run really used. None keeps the whole of what was reserved."""

    tokens: int | None = None
    cost: float | None = None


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
    stored = tx.rows_for(_RESERVATIONS, reservations.c.key, (c.key for c in charges))
    terms = {row.key: (row.account, row.charged_at, row.terms) for row in stored}
    totals = _open_tallies(tx, charges)
    answers, accepted = [], []
    for charge in charges:
        wanted = (charge.account, charge.at, charge.terms)
        if charge.key in terms:
            if terms[charge.key] != wanted:
                message = f"The key {charge.key} has reserved a budget on other terms."
                raise Refused("reservation-conflict", message, "Use a new key.")
            answers.append(Answer.REPLAYED)
        elif (totals[charge.account][charge.window] + charge.amount).fits(charge.budget):
            for window in totals[charge.account]:
                if charge.at in window:
                    totals[charge.account][window] += charge.amount
            terms[charge.key] = wanted
            accepted.append(charge)
            answers.append(Answer.RESERVED)
        else:
            answers.append(Answer.SPENT)
    tx.insert(reservations, [_reservation_row(charge) for charge in accepted])
    _add_to_tallies(tx, ((charge.account, charge.at, charge.amount) for charge in accepted))
    return answers


def finalise(tx: Tx, uses: Mapping[str, Use]) -> None:
    """Settle reservations to what was used. One that is settled already stays as it is."""
    _settle(tx, uses, ReservationState.FINALISED)


def release(tx: Tx, keys: Iterable[str]) -> None:
    """Give reservations back whole. Only for work that certainly sent nothing."""
    _settle(tx, dict.fromkeys(keys, Use(0, 0)), ReservationState.RELEASED)


def spent(tx: Tx, account: str, window: Window) -> Amount:
    return _sum_reservations(tx, [account], window).get(account, Amount())


def tallied(tx: Tx, account: str, window: Window) -> Amount:
    """The same as `spent`, read from the window's tally if it has one."""
    query = sa.select(*(tallies.c[measure] for measure in _MEASURES))
    row = tx.row(query.filter_by(account=account, starts_at=window.start, ends_at=window.end))
    return Amount(*row) if row else spent(tx, account, window)


def _settle(tx: Tx, uses: Mapping[str, Use], state: ReservationState) -> None:
    updates, changes = [], []
    for row in tx.rows_for(_UNSETTLED, reservations.c.key, uses):
        use = uses[row.key]
        held = Amount(row.runs, row.tokens, row.microdollars)
        final = Amount(
            held.runs if state is ReservationState.FINALISED else 0,
            held.tokens if use.tokens is None else use.tokens,
            held.microdollars if use.cost is None else microdollars(use.cost),
        )
        updates.append({"this": row.key, **vars(final)})
        if final != held:
            changes.append((row.account, row.charged_at, final + -held))
    tx.exactly(_SETTLE[state], updates)
    _add_to_tallies(tx, changes)


def _open_tallies(tx: Tx, charges: Sequence[Charge]) -> dict[str, dict[Window, Amount]]:
    """Every tally that these charges can touch, after making those that are missing."""
    totals: dict[str, dict[Window, Amount]] = defaultdict(dict)
    charged, earliest = {charge.account for charge in charges}, min(c.at for c in charges)
    for row in tx.rows_for(_OPEN_TALLIES, tallies.c.account, charged, after=earliest):
        total = Amount(row.runs, row.tokens, row.microdollars)
        totals[row.account][Window(row.starts_at, row.ends_at)] = total
    missing = defaultdict(set)
    for charge in charges:
        if charge.window not in totals[charge.account]:
            missing[charge.window].add(charge.account)
    rows = []
    for window, accounts in missing.items():
        sums = _sum_reservations(tx, accounts, window)
        for account in accounts:
            total = totals[account][window] = sums.get(account, Amount())
            key = {"account": account, "starts_at": window.start, "ends_at": window.end}
            rows.append(key | vars(total))
    tx.insert(tallies, rows)
    return totals


def _sum_reservations(tx: Tx, accounts: Iterable[str], window: Window) -> dict[str, Amount]:
    rows = tx.rows_for(_SUMS, reservations.c.account, accounts, start=window.start, end=window.end)
    return {account: Amount(*map(int, sums)) for account, *sums in rows}


_ADD = (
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
    for account, at, amount in changes:
        merged[account, at] += amount
    rows = [
        {"of": account, "at": at, **{f"more_{name}": more for name, more in vars(amount).items()}}
        for (account, at), amount in merged.items()
    ]
    tx.each(_ADD, rows)


def _reservation_row(charge: Charge) -> dict[str, object]:
    return {
        "key": charge.key,
        "account": charge.account,
        "charged_at": charge.at,
        "terms": charge.terms,
        "state": ReservationState.RESERVED,
        **vars(charge.amount),
    }
