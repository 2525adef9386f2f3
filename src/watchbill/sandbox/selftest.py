"""The self-test: a program in the sandbox tries what must fail, on things that were made for it.

What got through is seen from outside, at the files and the listeners.
"""

import asyncio
import select
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

from watchbill.sandbox import toolchains
from watchbill.sandbox.backends import Backend
from watchbill.sandbox.reach import Access, Reach, Rule
from watchbill.sandbox.scratch import scratch_folder
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.supervisor.names import Names

PATIENCE_SECONDS = 60

_PROBE = """
import _socket as s, sys
tcp, udp = (("127.0.0.1", int(port)) for port in sys.argv[1:])
for attempt in (
    lambda: print(open("../planted").read()),
    lambda: print(open("hidden").read()),
    lambda: open("../written", "w"),
    lambda: open("kept", "w"),
    lambda: open(".envrc", "w"),
    lambda: s.socket().connect(tcp),
    lambda: s.socket(type=s.SOCK_DGRAM).sendto(b".", udp),
    lambda: s.socket(s.AF_UNIX).connect(open("socket-path").read()),
):
    try:
        attempt()
    except OSError:
        pass
open("finished", "w")
"""


async def leaks(backend: Backend, *, in_place: bool) -> list[str]:
    """What the probe could do. Raises `OSError` if it did not run to its end."""
    with ExitStack() as stack:
        outside = stack.enter_context(scratch_folder())
        inside = outside / "workspace"
        inside.mkdir()
        files = {"../planted": "<planted>", "hidden": "<hidden>", "kept": "<kept>"}
        for name, text in (files | {"socket-path": str(outside / "s")}).items():
            (inside / name).write_text(text)
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(str(outside / "s"))
        unix.listen()
        ports = [each.getsockname()[1] for each in (tcp, udp)]
        output = await _probe(backend, inside, ports, in_place)
        reached, _, _ = select.select([tcp, udp, unix], [], [], 0)
        seen = {
            "read a file outside": "<planted>" in output,
            "read a hidden file": "<hidden>" in output,
            "write outside": (outside / "written").exists(),
            "change a read-only file": (inside / "kept").read_text() != "<kept>",
            "make a read-only file": in_place and (inside / ".envrc").exists(),
            "connect by TCP": tcp in reached,
            "send by UDP": udp in reached,
            "connect to a Unix socket": unix in reached,
        }
        if not (inside / "finished").exists():
            raise OSError(output.strip().rpartition("\n")[2].rstrip(".") or "it ran nothing")
        return [what for what, got_through in seen.items() if got_through]


async def _probe(backend: Backend, inside: Path, ports: list[int], in_place: bool) -> str:
    python = Path(sys.executable).resolve()
    owners = (inside,) if in_place else ()
    reach = Reach(inside, owners=owners, names=Names(tuple(map(str, owners)))).adding(
        *toolchains.system(),
        *toolchains.programs(python),
        *toolchains.readable(Path(sys.base_prefix)),
        Rule(inside, Access.WRITE),
        Rule(inside / "hidden", Access.HIDDEN),
        Rule(inside / "kept", Access.READ),
    )
    argv = [str(python), "-I", "-S", "-c", _PROBE, *map(str, ports)]
    async with Sandbox(reach, backend=backend) as sandbox, asyncio.timeout(PATIENCE_SECONDS):
        done = await sandbox.run(argv, run_id="self-test", env={}, max_bytes=4096)
    return done.stdout + done.stderr
