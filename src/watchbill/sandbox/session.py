"""One sandbox: any number of commands, with one reach, one `HOME` and one temporary folder.

Nothing is set up until it is first needed, so that a turn with no commands needs no back end.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from subprocess import DEVNULL
from typing import IO, TYPE_CHECKING, Any, Protocol, Self, Unpack

from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.git import GitFailed
from watchbill.base.processes import Completed, in_shell, run_program
from watchbill.base.unattended import CONFINED_MARKER
from watchbill.sandbox import refusals, repository, scratch, selection, toolchains
from watchbill.sandbox.backends import Backend, Layout, Start
from watchbill.sandbox.reach import Access, Reach, Rule
from watchbill.sandbox.refusals import Refusal
from watchbill.sandbox.supervising import Options, Standby, supervisor_with

if TYPE_CHECKING:
    from watchbill.sandbox.proxy import Proxy

MAX_PROCESSES = 1024
MAX_SCRATCH_BYTES = 16 * 1024**3
"""Or half of what is free, if that is less."""
MAX_REFUSALS_NOTED = 50


class Observer(Protocol):
    """Who is told what happens in a sandbox. A run's journal is one."""

    def connection(self, host: str, port: int, allowed: bool) -> None: ...

    def note(self, code: str, text: str) -> None: ...


@dataclass(frozen=True)
class _Ready:
    backend: Backend | None
    scratch: Path
    variables: dict[str, str]
    proxy: "Proxy | None" = None
    checkout_copy: Path | None = None


class Sandbox:
    def __init__(
        self, reach: Reach, observer: Observer | None = None, backend: Backend | None = None
    ) -> None:
        """`backend` is for the self-test, which chooses the one that all other sandboxes use."""
        self.reach = reach
        self._observer = observer
        self._backend = backend
        self._ready: _Ready | None = None
        self._opening = asyncio.Lock()
        self._held = AsyncExitStack()
        self._untold: dict[Refusal, None] = {}
        self._noted: set[Refusal] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._held.aclose()

    async def open(self) -> Path:
        """Returns a private folder that commands can write. Raises `Failed` if none can be run."""
        return (await self._prepared()).scratch / "private/own"

    async def shell(self, command: str, **options: Unpack[Options]) -> Completed:
        return await self.run(in_shell(command), **options)

    async def shell_under(self, standby: Standby, command: str) -> Completed:
        """`shell`, with the options of `standby`, and its supervisor if one is waiting."""
        return await self.run(in_shell(command), standby=standby, **standby.options)

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: IO[bytes] | int = DEVNULL,
        rules: Sequence[Rule] = (),
        ports: Sequence[int] = (),
        standby: Standby | None = None,
        **options: Unpack[Options],
    ) -> Completed:
        """`processes.run_program` in the workspace. `rules` and `ports` are for this one only."""
        ready = await self._prepared()
        given = self._completed(options, ready)
        is_seen = ready.backend and ready.backend.NOTES_WRITES
        with nullcontext() if is_seen else self.reach.writing_unseen():
            if ready.backend is None:
                return await run_program(argv, stdin=stdin, **given)
            start = self._start(ready, ready.backend, rules, ports)
            argv = [*start.prefix, *argv]
            if standby and (done := await standby.run(start.settings, argv, given["env"])):
                return done
            supervisor = supervisor_with(start.settings, ready.scratch)
            return await run_program(argv, stdin=stdin, supervisor=supervisor, **given)

    def refuse(self, refusal: Refusal) -> None:
        """Tell the owner, once."""
        if refusal not in self._noted and len(self._noted) < MAX_REFUSALS_NOTED:
            self._noted.add(refusal)
            if self._observer:
                self._observer.note("sandbox-refused", f"{refusal.what} {refusal.remedy}")

    def explain(self, output: str) -> list[Refusal]:
        """What was refused in the making of this output. The owner is told of it too."""
        if not self.reach.confined or self._ready is None:
            return []
        own = self.reach.adding(Rule(self._ready.scratch, Access.WRITE))
        found = list(self._untold | dict.fromkeys(refusals.in_output(output, own)))[:5]
        self._untold.clear()
        for refusal in found:
            self.refuse(refusal)
        return found

    def explain_to_model(self, output: str) -> str:
        return "\n".join(f"[{each.what}]" for each in self.explain(output))

    def _start(
        self, ready: _Ready, backend: Backend, rules: Sequence[Rule], ports: Sequence[int]
    ) -> Start:
        added = [rule for rule in rules if self.reach.rule_for(rule.inside) is None]
        reach = _with_private(self.reach.adding(*added), ready.scratch, backend.MOUNTS)
        if ready.proxy:
            ready.proxy.own_ports.update(ports)
            ports = [*ports, ready.proxy.port]
        layout = Layout(reach, ready.scratch, tuple(ports), ready.checkout_copy)
        start = backend.start(layout, reach.workspace)
        settings = {**start.settings, "watch": _watch(layout, has_mounts=backend.MOUNTS)}
        if reach.log and reach.owners and backend.NOTES_WRITES:
            settings["log"] = reach.log.prepared()
        return Start(start.prefix, settings)

    def _completed(self, options: Options, ready: _Ready) -> dict[str, Any]:
        env = {**ready.variables, **self.reach.variables, **options["env"]}
        return {**options, "cwd": self.reach.workspace, "env": env}

    async def _prepared(self) -> _Ready:
        async with self._opening:
            self._ready = self._ready or await self._prepare()
            return self._ready

    async def _prepare(self) -> _Ready:
        backend = self._backend
        if backend is None and self.reach.confined:
            backend = await selection.proven(in_place=bool(self.reach.owners))
        folder = await self._scratch()
        if backend is None:
            return _Ready(None, folder, {})
        variables = await asyncio.to_thread(self._variables, backend, folder)
        copy = await asyncio.to_thread(self._copy_checkout, folder) if backend.MOUNTS else None
        if not self.reach.network:
            if self.reach.workspace in self.reach.owners:
                variables["UV_NO_SYNC"] = "1"  # `uv run` goes online when a manifest looks newer.
            return _Ready(backend, folder, variables, checkout_copy=copy)

        from watchbill.sandbox.proxy import Proxy

        proxy = Proxy(self.reach.network, self._connection)
        await self._held.enter_async_context(proxy.open())
        return _Ready(backend, folder, variables | proxy.variables(), proxy, copy)

    def _copy_checkout(self, scratch: Path) -> Path | None:
        top, copy = self.reach.checkout, scratch / "checkout"
        if top is None or not self.reach.hides(top):
            return None
        copy.mkdir()
        mounted = {rule.inside for rule in self.reach.rules if top in rule.inside.parents}
        try:
            repository.copy_tracked(top, copy, except_for=mounted)
        except GitFailed as error:
            remedy = "Check the repository, and the free space in TMPDIR."
            details = ("git-failed", error.message, remedy)
            raise Failed(FailureClass.INFRASTRUCTURE, Phase.SETUP, *details) from error
        return copy

    async def _scratch(self) -> Path:
        making = scratch.scratch_folder()
        try:
            folder = making.__enter__()
        except OSError as error:
            problem = f"Its private folder cannot be made: {error}."
            raise selection.unavailable(problem, "Set TMPDIR to a folder of your own.") from error
        self._held.push_async_callback(asyncio.to_thread, making.__exit__, None, None, None)
        for name in ("tmp", "private/home", "private/own"):
            (folder / name).mkdir(parents=True)
        return folder

    def _variables(self, backend: Backend, folder: Path) -> dict[str, str]:
        hidden = [rule.path for rule in self.reach.exceptions if rule.access is Access.HIDDEN]
        return {
            **toolchains.variables(),
            **_git_settings(
                folder / "private/own", self.reach.checkout or self.reach.workspace, hidden
            ),
            CONFINED_MARKER: backend.NAME,
            "HOME": str(folder / "private/home"),
            "TMPDIR": "/tmp" if backend.MOUNTS else str(folder / "tmp"),
        }

    def _connection(self, host: str, port: int, allowed: bool) -> None:
        if self._observer:
            self._observer.connection(host, port, allowed)
        if not allowed:
            refusal = refusals.of_connecting(host, port)
            self._untold[refusal] = None
            self.refuse(refusal)


@lru_cache(maxsize=16)  # A reach works out its exceptions only once.
def _with_private(reach: Reach, scratch: Path, has_mounts: bool) -> Reach:
    names = ["private"] if has_mounts else ["private", "tmp"]
    return reach.adding(*(Rule(scratch / name, Access.WRITE) for name in names))


def _watch(layout: Layout, *, has_mounts: bool) -> dict[str, object]:
    reach = layout.reach
    mounted = [
        rule for rule in reach.exceptions if rule.access is Access.HIDDEN or not reach.owners
    ]
    return {
        "scratch": str(layout.scratch),
        "disks": [str(reach.workspace)],
        "max_processes": MAX_PROCESSES,
        "max_scratch_bytes": min(MAX_SCRATCH_BYTES, shutil.disk_usage(layout.scratch).free // 2),
        "covered": [str(rule.path) for rule in mounted if has_mounts],
    }


def _git_settings(folder: Path, top: Path, hidden: Sequence[Path]) -> dict[str, str]:
    """With an empty `HOME`, git would know no author. It must also pass over what is hidden."""
    names = [str(path.relative_to(top)) for path in hidden if path.is_relative_to(top)]
    ignored = "".join("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) + "\n" for name in names)
    (folder / "gitignore").write_bytes(os.fsencode(ignored))
    sections = {
        "user": repository.identity(),
        "core": {"excludesFile": str(folder / "gitignore")},
        "safe": {"directory": "*"},
        "gc": {"auto": "0"},
        "maintenance": {"auto": "false"},
    }
    (folder / "gitconfig").write_bytes(os.fsencode(repository.as_config(sections)))
    # As the system's, so that a test suite can have global settings in a `HOME` of its own.
    return {"GIT_CONFIG_SYSTEM": str(folder / "gitconfig")}
