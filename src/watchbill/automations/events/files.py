"""`files`: a matching file that has appeared or changed, and has then been left alone, is an event.

The truth is a listing, compared with what the ledger has seen. So a change counts whenever it was
made, and the system's notifications only say when a listing is worth making. A file that a listing
lacks is remembered for a time, since it may only be on a drive that is not mounted.
"""

import json
import logging
import math
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.events import listing, queue, sources
from watchbill.automations.events.listing import File, Folder
from watchbill.automations.events.own_writes import ROUND, Doubt, OwnWrites
from watchbill.automations.events.queue import Event
from watchbill.automations.events.sources import Source
from watchbill.automations.states import SourceKind
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.phrases import some
from watchbill.ledger import Tx

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 2.0
_UNPROMPTED_SECONDS = 60
"""Between listings when nothing is reported, as nothing is on a network drive."""
_UNWATCHED_SECONDS = 5
_LARGEST_COMPARED = 16 * 1024**2
_REMEMBERED_SECONDS = 30 * 24 * 3600
_KIND = SourceKind.FILES


class _Seen(NamedTuple):
    mark: str
    touched_at: float
    content: str = ""
    """Its digest, if the job may have written it unseen."""
    missed_at: float | None = None

    @classmethod
    def of(cls, file: File, content: str = "") -> Self:
        return cls(file.mark, file.touched_at, content)

    def is_still(self, file: File | None) -> bool:
        """One that was taken away and put back is a new one."""
        return not self.missed_at or (file is not None and file.touched_at == self.touched_at)


def _store(tx: Tx, automation_id: str, seen: Mapping[str, _Seen]) -> None:
    sources.see(tx, automation_id, _KIND, {key: json.dumps(each) for key, each in seen.items()})


def already_there(engine: Engine, definition: Definition) -> dict[str, File]:
    """For `apply`: the files that it matches, but for those that it was watching before."""
    with engine.instance.ledger.read() as tx:
        before = applied.by_id(tx, [definition.id]).get(definition.id)
        was_watching = any(each.noted_at for each in _sources(tx, definition.id))
    found = listing.matching(definition)
    if was_watching and before and before.definition:
        with suppress(BadInput):
            watched = listing.matching(before.definition)
            return {key: file for key, file in found.items() if key not in watched}
    return found


def take_note(ctx: WriteContext, automation_id: str, found: Mapping[str, File]) -> None:
    _store(ctx.tx, automation_id, {key: _Seen.of(file) for key, file in found.items()})
    for source in _sources(ctx.tx, automation_id):
        if source.noted_at is None:
            sources.record_success(ctx, source)


def _sources(tx: Tx, automation_id: str) -> list[Source]:
    return [each for each in sources.of_automations(tx, [automation_id]) if each.kind is _KIND]


def take_note_afresh(engine: Engine) -> None:
    """After a restore. Left to a daemon, this would pass over what comes before it starts."""
    with engine.instance.ledger.read() as tx:
        listening = sources.listening(tx, _KIND)
        unnoted = [job for job in listening if not all(s.noted_at for s in _sources(tx, job.id))]
    for definition in unnoted:
        scan(engine, definition)


def scan_all(engine: Engine) -> None:
    with engine.instance.ledger.read() as tx:
        listening = sources.listening(tx, _KIND)
    for definition in listening:
        scan(engine, definition)


def scan(engine: Engine, definition: Definition) -> float:
    """Queue what has settled, and say in how many seconds another look is needed."""
    instance = engine.instance
    now = instance.clock.now().timestamp()
    with instance.ledger.read() as tx:
        stored = sources.seen(tx, definition.id, _KIND, None)
        is_well = all(each.noted_at and not each.problem for each in _sources(tx, definition.id))
    try:
        found, secrets = listing.matching(definition), instance.secrets()
    except BadInput as error:
        sources.record_failure(engine, definition, _KIND, str(error))
        return _UNPROMPTED_SECONDS
    last = {key: _Seen(*json.loads(text)) for key, text in stored.items()}
    known = {key: seen for key, seen in last.items() if seen.is_still(found.get(key))}
    went_or_came_back = {
        key: seen._replace(missed_at=None if key in found else now)
        for key, seen in known.items()
        if bool(seen.missed_at) == (key in found)
    }
    changed = {k: file for k, file in found.items() if k not in known or known[k].mark != file.mark}
    settled = {
        key: file for key, file in changed.items() if now - file.touched_at >= SETTLE_SECONDS
    }
    wait = SETTLE_SECONDS / 2 if len(settled) < len(changed) else _UNPROMPTED_SECONDS
    if is_well and not settled and not went_or_came_back:
        return wait
    sifted = _sift(engine, definition, settled, known)
    with engine.write() as ctx:
        tx = ctx.tx
        listening = sources.still_listening(tx, definition, _KIND)
        if not listening or stored != sources.seen(tx, definition.id, _KIND, None):
            return 0
        automation, source = listening
        _store(tx, definition.id, went_or_came_back)
        long_ago = now - _REMEMBERED_SECONDS
        gone = [k for k in last.keys() - known.keys() if (last[k].missed_at or now) < long_ago]
        sources.unsee(tx, definition.id, _KIND, gone)
        if source.noted_at is None:
            take_note(ctx, definition.id, found)
            return _UNPROMPTED_SECONDS
        news = sorted(sifted.news, key=lambda key: (found[key].touched_at, found[key].path))
        taken = news[: queue.room(ctx, definition.id)]  # The rest are still new next time.
        described = (_described(definition, found[k], k in known, sifted.news[k]) for k in taken)
        queue.accept(ctx, automation, [Event.of(queue.new_key(), *d, secrets) for d in described])
        _store(tx, definition.id, {key: sifted.seen[key] for key in [*taken, *sifted.own]})
        if not sifted.held:
            sources.record_success(ctx, source)
    if sifted.held:
        names = some(sorted(_shown(definition, found[key]) for key in sifted.held))
        problem = (
            f"Each of its runs seems to start the next, so these wait until another file changes: "
            f'{names}. If the job writes them itself, leave them out, as with "!out/*".'
        )
        sources.record_failure(engine, definition, _KIND, problem)
    is_more = len(taken) < len(news) or len(sifted.seen) < len(settled)
    return min(wait, _UNWATCHED_SECONDS) if is_more else wait


@dataclass
class _Sifted:
    """By key. A file that the job is still writing is in none of these."""

    seen: dict[str, _Seen] = field(default_factory=dict)
    own: list[str] = field(default_factory=list)
    news: dict[str, Doubt | None] = field(default_factory=dict)
    held: list[str] = field(default_factory=list)


def _sift(
    engine: Engine, definition: Definition, files: Mapping[str, File], known: Mapping[str, _Seen]
) -> _Sifted:
    sifted = _Sifted()
    if not files:
        return sifted
    writes = OwnWrites.since(engine, definition, min(file.touched_at for file in files.values()))
    for key, file in files.items():
        if writes.is_writing(file):
            continue
        doubt = writes.doubt(file)
        content = _digest(file) if doubt and doubt.is_blind else ""
        sifted.seen[key], before = _Seen.of(file, content), known.get(key)
        is_as_it_was = content and before and before.content == content
        if is_as_it_was or writes.wrote(file, before.mark if before else None):
            sifted.own.append(key)
        else:
            sifted.news[key] = doubt
    if all(sifted.news.values()):  # A change that is surely another's lets the rest in with it.
        sifted.held = [key for key, doubt in sifted.news.items() if doubt and doubt.may_be_a_loop]
        for key in sifted.held:
            del sifted.news[key]
    return sifted


def _digest(file: File) -> str:
    with suppress(OSError):
        if file.size <= _LARGEST_COMPARED:
            return digest_bytes(file.path.read_bytes())
    return ""


def _described(
    definition: Definition, file: File, was_known: bool, doubt: Doubt | None
) -> tuple[str, str]:
    change = "changed" if was_known else "added"
    payload = {"path": _shown(definition, file), "change": change, "size": file.size}
    payload |= {ROUND: doubt.round} if doubt else {}
    return _name(definition, file), json.dumps(payload, ensure_ascii=False)


def _name(definition: Definition, file: File) -> str:
    return queue.as_stored(f"file {_shown(definition, file)}")


def _shown(definition: Definition, file: File) -> str:
    """From the workspace, unless the job works in a worktree, which would lack the file."""
    is_here = file.path.is_relative_to(definition.workspace)
    if is_here and not getattr(definition.work, "isolate", None):
        return str(file.path.relative_to(definition.workspace))
    return str(file.path)


class FileWatch:
    """The daemon's service. Only one thread at a time may call `tend`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._watches: dict[Folder, _Watch] = {}
        self._due: dict[str, tuple[Definition, float]] = {}

    def tend(self) -> None:
        instance = self._engine.instance
        with instance.ledger.read() as tx:
            listening = sources.listening(tx, _KIND)
        folders = {each.id: set(listing.folders(each)) for each in listening}
        wanted = set[Folder]().union(*folders.values())
        self._watches = {each: self._watches.get(each) or _Watch(each) for each in wanted}
        waits = {folder: watch.longest_wait() for folder, watch in self._watches.items()}
        now, earlier, self._due = instance.clock.monotonic(), self._due, {}
        for definition in listening:
            then, due_at = earlier.get(definition.id, (None, now))
            soon = now + min(waits[folder] for folder in folders[definition.id])
            due_at = min(due_at, soon) if then == definition else now
            if due_at <= now:
                due_at = now + scan(self._engine, definition)
            self._due[definition.id] = (definition, due_at)

    def close(self) -> None:
        self._watches = {}  # Dropping a watch ends it.


class _Watch:
    """Notifications for one folder, which the library collects on a thread of its own."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._identity: tuple[int, int] | None = None
        self._changes: Generator[set[Any], None, None] | None = None

    def longest_wait(self) -> float:
        """How many seconds may pass before the folder is listed."""
        identity = _identity_of(self._folder.path)
        is_another, self._identity = identity != self._identity, identity
        if is_another:
            self._changes = self._watch() if identity else None
        try:
            reported = self._changes and next(self._changes)
        except (OSError, RuntimeError) as error:
            logger.warning("%s cannot be watched, so it is polled: %s", self._folder.path, error)
            reported = self._changes = None
        changed = {Path(path) for _, path in reported or ()}
        if self._folder.path in changed:
            self._identity = None  # If it was made anew, it may have got the same inode.
        if is_another or any(map(self._folder.may_hold_news, changed)):
            return 0
        return _UNWATCHED_SECONDS if identity and not self._changes else math.inf

    def _watch(self) -> Generator[set[Any], None, None]:
        from watchfiles import watch

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        return watch(
            self._folder.path,
            recursive=self._folder.is_deep,
            watch_filter=None,
            ignore_permission_denied=True,
            # Answer at once, with whatever has been collected.
            yield_on_timeout=True,
            rust_timeout=1,
            step=1,
            debounce=1,
        )


def _identity_of(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = folder.stat()
        return status.st_dev, status.st_ino
    return None
