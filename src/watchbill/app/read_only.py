"""The part of `Watchbill` that only reads.

Imports take most of such a command's time, so each method loads only the features that it asks.
"""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Self

from watchbill.base.clock import Clock
from watchbill.instance import Instance

if TYPE_CHECKING:
    from watchbill.app.proposal_views import ProposalView
    from watchbill.automations.runs.history import Progress
    from watchbill.automations.runs.journal import JournalLine
    from watchbill.automations.views.explanations import Explanation
    from watchbill.automations.views.summaries import Summary
    from watchbill.changes.diffs import FileDiff
    from watchbill.delivery.inbox import InboxMessage
    from watchbill.learning.scorecards import Scorecard
    from watchbill.learning.verdicts import JudgedFullRun, JudgedRun
    from watchbill.policy.audit import AuditEntry


class ReadOnlyWatchbill:
    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        clock: Clock | None = None,
        forgiving: bool = False,
    ) -> None:
        self._instance = Instance.open(home, clock, forgiving=forgiving)
        self._ledger = self._instance.ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._instance.close()

    @property
    def home(self) -> Path:
        return self._instance.home.path

    def list(self) -> builtins.list[Summary]:
        from watchbill.automations.definitions import applied
        from watchbill.automations.views import summaries

        with self._ledger.read() as tx:
            return [summaries.summarise(each, times=1) for each in applied.present(tx)]

    def show(self, id: str) -> Summary:
        from watchbill.automations.definitions import applied
        from watchbill.automations.views import summaries

        with self._ledger.read() as tx:
            return summaries.summarise(applied.find(tx, id, deleted=True))

    def as_file(self, id: str) -> str:
        """The text of a file that applies back to what is stored."""
        from watchbill.automations.definitions import applied
        from watchbill.automations.definitions.export import as_file

        with self._ledger.read() as tx:
            definition = applied.find(tx, id, deleted=True).readable_definition()
        return as_file(definition, self._instance.config.latest())

    def why(self, id: str) -> Explanation:
        from watchbill.automations.definitions import applied
        from watchbill.learning.promotion import explaining

        with self._ledger.read() as tx:
            return explaining.explain(tx, applied.find(tx, id, deleted=True))

    def history(
        self, id: str | None = None, *, limit: int | None = None
    ) -> builtins.list[JudgedRun]:
        """Live work, and then finished runs, newest first."""
        from watchbill.automations.runs import history
        from watchbill.learning import verdicts

        with self._ledger.read() as tx:
            runs = history.recent(tx, None if id is None else history.whose(tx, id), limit)
            return verdicts.judged(tx, runs)

    def result(self, run_id: str) -> JudgedFullRun:
        from watchbill.automations.runs import history
        from watchbill.learning import verdicts

        with self._ledger.read() as tx:
            return verdicts.judged_in_full(tx, history.full(tx, history.expand_id(tx, run_id)))

    def diff(self, run_id: str) -> builtins.list[FileDiff]:
        """What a run changed, file by file. The files of its check come first."""
        from watchbill.review import lookup

        return lookup.diff(self._instance, run_id)

    def progress(self, run_id: str, *, after: int = 0, limit: int | None = None) -> Progress:
        """How a run stands, with the lines of its journal whose `seq` is above `after`."""
        from watchbill.automations.runs import history

        with self._ledger.read() as tx:
            return history.progress(tx, history.expand_id(tx, run_id), after, limit)

    def follow(self, run_id: str) -> Iterator[JournalLine]:
        """A run's journal from its start, waiting for more until it ends or its process dies."""
        from watchbill.automations.runs import history
        from watchbill.automations.views import following

        with self._ledger.read() as tx:
            return following.follow(self._ledger, history.expand_id(tx, run_id))

    def inbox(self, *, unread_only: bool = False, limit: int = 50) -> builtins.list[InboxMessage]:
        from watchbill.delivery import inbox

        with self._ledger.read() as tx:
            return inbox.messages(tx, unread_only=unread_only, limit=limit)

    def audit(self, *, limit: int = 100) -> builtins.list[AuditEntry]:
        from watchbill.policy import audit

        with self._ledger.read() as tx:
            return audit.entries(tx, limit)

    def scorecards(
        self, id: str | None = None, *, per: str = "week", periods: int = 4
    ) -> builtins.list[Scorecard]:
        """Results, verdicts, usage and cost for each of the last days, weeks or months."""
        from watchbill.learning import scorecards

        with self._ledger.read() as tx:
            if id is None:
                return scorecards.of_all(tx, self._instance.home, per=per, periods=periods)
            return scorecards.of_one(tx, id, per=per, periods=periods)

    def pending(self) -> builtins.list[ProposalView]:
        """What waits for you. Work that you have merged by hand no longer does."""
        from watchbill.app import proposal_views

        self._notice_merges()
        with self._ledger.read() as tx:
            return proposal_views.pending(tx)

    def proposal(self, id: str) -> ProposalView:
        from watchbill.app import proposal_views

        with self._ledger.read() as tx:
            return proposal_views.find(tx, id)

    def _notice_merges(self) -> None:
        """The one thing here that can write. It needs an engine only if there is news."""
        from watchbill.changes import store
        from watchbill.review.sighting import only_waits

        with self._ledger.read() as tx:
            undecided = [*store.interrupted(tx), *store.waiting(tx)]
        if all(map(only_waits, undecided)):
            return
        from watchbill.app.assembly import assemble
        from watchbill.review import upkeep

        with closing(assemble(self._instance).engine) as engine:
            upkeep.notice_merges(engine)
