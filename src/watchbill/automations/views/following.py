"""Following a run's journal as it is written, from any process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from watchbill.automations.runs import history
from watchbill.automations.runs.journal import JournalLine
from watchbill.base.errors import BadInput
from watchbill.ledger import Ledger, LedgerUnavailable

_LOOK_EVERY_SECONDS = 0.2
_LINES_AT_ONCE = 500

OnStep = Callable[[JournalLine], object]


def follow(
    ledger: Ledger, run_id: str, stop: threading.Event | None = None
) -> Iterator[JournalLine]:
    """The whole journal, until the run has ended, its process has died, or `stop` is set."""
    stop = stop or threading.Event()
    after = 0
    while True:
        is_last_look = stop.is_set()
        with suppress(LedgerUnavailable):
            with ledger.read() as tx:
                progress = history.progress(tx, run_id, after, _LINES_AT_ONCE)
            yield from progress.journal
            after = progress.journal[-1].seq if progress.journal else after
            if len(progress.journal) == _LINES_AT_ONCE:
                continue
            is_last_look |= progress.run.ended_at is not None or progress.is_abandoned
        if is_last_look:
            return
        stop.wait(_LOOK_EVERY_SECONDS)


@contextmanager
def reporting(ledger: Ledger, on_step: OnStep | None) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with a run's id, after which `on_step` hears of each of its steps.

    It hears on a thread of its own, so that a terminal which blocks cannot cost the run its lease.
    """
    stop = threading.Event()

    def report(run_id: str, on_step: OnStep) -> None:
        # A run that was skipped has no journal, and a closed pipe needs no more of one.
        with suppress(BadInput, BrokenPipeError):
            for line in follow(ledger, run_id, stop):
                on_step(line)

    def begin(run_id: str) -> None:
        if on_step:
            thread = threading.Thread(target=report, args=(run_id, on_step), daemon=True)
            thread.start()
            ending.callback(thread.join)
            ending.callback(stop.set)

    with ExitStack() as ending:
        yield begin
