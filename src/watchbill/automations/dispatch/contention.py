"""Which tasks must wait for other runs, although there is room under `max_concurrency`.

Two things are shared. A folder takes one changing run at a time. A budget that counts tokens or
money is mostly given back when a run ends, so a task waits for that rather than being refused.
Nothing waits unless another run is under way, so nothing waits for ever.
"""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import PurePath

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.tools import READING_TOOLS
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.funding import Funding, funding_for
from watchbill.automations.runs import tasks
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.tables import tasks as table
from watchbill.base.failures import Failed
from watchbill.base.paths import is_within
from watchbill.base.userfiles import user_path
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.policy import budgets


class Contention:
    """The runs under way in one transaction, and those that it has let start since."""

    def __init__(self, tx: Tx, config: Config, last_word: Callable[[Claim], bool]) -> None:
        """`last_word` is asked about each task that no other run keeps waiting."""
        self._last_word = last_word
        self._tx = tx
        self._config = config
        self._let_in: list[Claim] = []

    def lets_in(self, claim: Claim) -> bool:
        if self._is_folder_taken(claim) or self._is_budget_tied_up(claim):
            return False
        if not self._last_word(claim):
            return False
        self._let_in.append(claim)
        return True

    def _is_folder_taken(self, claim: Claim) -> bool:
        """By a run in the same folder, or in one round it or inside it, on the same machines."""
        if not _changes_workspace(claim):
            return False
        mine = PurePath(claim.definition.workspace)
        taken = (
            PurePath(other.definition.workspace)
            for other in self._others()
            if _changes_workspace(other) and other.definition.queue == claim.definition.queue
        )
        return any(is_within(mine, its) or is_within(its, mine) for its in taken)

    def _is_budget_tied_up(self, claim: Claim) -> bool:
        mine = self._metered_funding(claim)
        if mine is None:
            return False
        sharing = [
            (other.task, its.amount)
            for other in self._others()
            if (its := self._metered_funding(other)) and its.account == mine.account
        ]
        if not sharing:
            return False
        window = mine.window(claim.task.charged_at(self._tx.now))
        total = budgets.tallied(self._tx, mine.account, window)
        for task, amount in sharing:
            if task.reservation is None:
                total = total.plus(amount)
        return not total.plus(mine.amount).fits(mine.budget)

    def _metered_funding(self, claim: Claim) -> Funding | None:
        if claim.definition.agent is None:
            return None
        try:
            funding = funding_for(claim.definition, self._config, claim.task.mode)
        except Failed:  # Admission refuses it, and says why.
            return None
        counts_runs_only = not funding or funding.budget.tokens is funding.budget.cost is None
        return None if counts_runs_only else funding

    def _others(self) -> list[Claim]:
        return self._under_way + self._let_in

    @cached_property
    def _under_way(self) -> list[Claim]:
        leased = tasks.where(self._tx, table.c.lease_ends_at.is_not(None))
        active = [(task, task.digest) for task in leased if task.is_active and task.digest]
        known = definitions.load(self._tx, (digest for _, digest in active))
        return [Claim(task, known[digest], digest) for task, digest in active if digest in known]


def _account_home() -> str:
    return os.path.realpath(user_path("~"))


def _changes_workspace(claim: Claim) -> bool:
    """A preview has no tools, and an isolated run has a folder of its own."""
    work = claim.definition.work
    if work.kind == "command":  # One in the account's home, as cron's are, would hold up all work.
        return claim.task.is_production and claim.definition.workspace != _account_home()
    if work.kind != "agent" or work.isolate or not claim.task.is_production:
        return False
    host = HOSTS.get(work.agent.runner)
    harmless = {*READING_TOOLS, *(name.lower() for name in (host.reading_tools if host else ()))}
    return not harmless.issuperset(work.tools)
