"""`poll`: the owner's command lists things, and each id that is new is an event.

The command runs outside the sandbox and outside any transaction. A poll that fails notes nothing,
so what it would have listed is still new to the next.
"""

import asyncio
import json
import logging
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.events import queue, sources
from watchbill.automations.events.queue import Event
from watchbill.automations.executors import context
from watchbill.automations.states import SourceKind
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, Phase
from watchbill.base.processes import run_program
from watchbill.base.secrets import Secrets
from watchbill.ledger import LedgerUnavailable
from watchbill.ledger.schema import storable

logger = logging.getLogger(__name__)

MAX_OUTPUT_BYTES = 16 * 1024 * 1024
TIMEOUT_SECONDS = 120
_AT_ONCE = 8
_KIND = SourceKind.POLL
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")


class Polls:
    """The daemon's service. Each poll has a thread, so a slow one delays no other."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(_AT_ONCE, "poll")
        self._stopping = CancelSignal()
        self._is_stopped = False
        self._last: dict[str, tuple[Definition, float, Future[None]]] = {}

    def start_due(self) -> None:
        instance = self._engine.instance
        with instance.ledger.read() as tx:
            listening = sources.listening(tx, _KIND)
        now = instance.clock.monotonic()
        for definition in listening:
            if self._is_due(definition, now) and not self._is_stopped:
                polling = self._threads.submit(self._attempt, definition)
                self._last[definition.id] = (definition, now, polling)

    def poll_all(self) -> None:
        self.start_due()
        self._threads.shutdown()

    def stop(self) -> None:
        """End the commands that are running. Safe in a signal handler."""
        if not self._is_stopped:  # A second signal must not meet the first inside `set`.
            self._is_stopped = True
            self._stopping.set(CancelReason.SHUTDOWN)

    def close(self) -> None:
        self.stop()
        self._threads.shutdown(cancel_futures=True)

    def _is_due(self, definition: Definition, now: float) -> bool:
        if definition.id not in self._last:
            return True
        then, began, polling = self._last[definition.id]
        assert definition.on is not None
        is_time = now - began >= definition.on.poll_interval.total_seconds()
        return polling.done() and (is_time or then != definition)

    def _attempt(self, definition: Definition) -> None:
        try:
            self._poll(definition)
        except LedgerUnavailable as error:
            logger.warning("The poll of %s must wait. %s", definition.id, error.message)
        except Exception:
            logger.exception("The poll of %s failed, and will be tried again.", definition.id)

    def _poll(self, definition: Definition) -> None:
        try:
            secrets = self._engine.instance.secrets()
            listed = _by_id(asyncio.run(self._output(definition, secrets)))
        except (Failed, BadInput) as error:
            if not self._is_stopped:
                problem = error.failure.message if isinstance(error, Failed) else str(error)
                sources.record_failure(self._engine, definition, _KIND, problem)
        else:
            _take_in(self._engine, definition, listed, secrets)

    async def _output(self, definition: Definition, secrets: Secrets) -> str:
        on = definition.on
        assert on is not None
        assert on.poll is not None
        passed = secrets.passed([*on.poll_env, *getattr(definition.work, "pass_env", ())])
        running = run_program(
            context.for_shell(on.poll),
            cwd=Path(definition.workspace),
            run_id=f"poll:{definition.id}",
            env=passed | {"WATCHBILL_WORKSPACE": definition.workspace},
            max_bytes=MAX_OUTPUT_BYTES,
            secrets=secrets,
        )
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                done = await self._stopping.guard(running, Phase.CONTEXT)
        except TimeoutError:
            raise _unusable(f"did not end within {TIMEOUT_SECONDS} seconds") from None
        if fault := context.fault(on.poll, done, (0,), "poll command"):
            raise BadInput("poll-failed", fault, "")
        if done.left_out:
            raise _unusable(f"printed more than {MAX_OUTPUT_BYTES:,} bytes")
        return done.stdout


def _take_in(
    engine: Engine, definition: Definition, listed: dict[str, str], secrets: Secrets
) -> None:
    names = {derive_id(name): name for name in listed}
    with engine.write() as ctx:
        if not (found := sources.still_listening(ctx.tx, definition, _KIND)):
            return
        automation, source = found
        known = sources.seen(ctx.tx, definition.id, _KIND, names)
        new = [key for key in names if key not in known]
        if source.noted_at:
            new = new[: queue.room(ctx, definition.id)]  # The rest are still new next time.
            events = [
                Event.of(queue.new_key(), f"poll {names[key]}", listed[names[key]], secrets)
                for key in new
            ]
            queue.accept(ctx, automation, events)
        sources.see(ctx.tx, definition.id, _KIND, dict.fromkeys(new, ""))
        sources.record_success(ctx, source)


def _by_id(output: str) -> dict[str, str]:
    """Each object as JSON, in the order printed. The id 7 is the id "7"."""
    listed: dict[str, str] = {}
    for item in _values(output):
        name = item.get("id") if isinstance(item, dict) else None
        payload = json.dumps(item, ensure_ascii=False)
        if type(name) not in (str, int) or name == "":
            raise _unusable(f"printed something with no id: {payload[:100]}")
        if len(payload.encode(errors="replace")) > queue.MAX_PAYLOAD_BYTES:
            raise _unusable(f"printed over 1 MiB for the id {str(name)[:100]}")
        listed.setdefault(storable(str(name)), payload)
    return listed


def _values(output: str) -> Iterator[Any]:
    """JSON values one after another, however they are laid out. An array gives its items."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NEXT_VALUE.search(output, end):
        try:
            value, end = decoder.raw_decode(output, start.start())
        except (ValueError, RecursionError):
            sample = output[start.start() : start.start() + 60]
            raise _unusable(f"printed something that is not JSON: {sample!r}") from None
        yield from value if isinstance(value, list) else [value]


def _unusable(what: str) -> BadInput:
    remedy = 'It should print JSON objects, each with an "id".'
    return BadInput("poll-failed", f"The poll command {what}.", remedy)
