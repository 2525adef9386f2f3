"""Documents are parsed in a process of their own, with limits on its memory and time.

A small file can ask a parser for unbounded work in more ways than can be listed, and some parsers
are native code. Here the worst is one refused file, whichever release froze the reader.
"""

import json
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from watchbill.base.errors import BadInput, missing_extra
from watchbill.base.processes import child_environment
from watchbill.workflows.kernel.contracts import InvalidInput, Json
from watchbill.workflows.programs.workflow import DocumentReader, Workflow, reader_in

MAX_MEMORY_BYTES = 2 * 1024**3
MAX_CPU_SECONDS = 120

PLAIN = (".txt", ".text", ".md", ".markdown", ".rst", ".csv", ".tsv")
"""These need no parser that could run away."""


@dataclass(frozen=True)
class Document:
    text: str
    unread: Sequence[Sequence[str]] = ()
    """Pairs of a kind and a place."""


def read_all(
    workflow: Workflow, paths: Sequence[Path], max_characters: int
) -> Generator[Document | BadInput]:
    """What each file holds, or why it is refused, in order."""
    apart = [path for path in paths if _needs_a_parser(path)]
    answers = _read_apart(workflow, apart, max_characters)
    try:
        for path in paths:
            if _needs_a_parser(path):
                answer = next(answers)
            else:
                answer = _answer(workflow.read_document, path, max_characters)
            if answer is None:
                raise missing_extra("documents", f"Reading a {path.suffix} file")
            yield Document(**answer) if isinstance(answer, dict) else BadInput(*answer)
    finally:
        answers.close()


def _needs_a_parser(path: Path) -> bool:
    """A pipe of the shell's, such as /dev/fd/63, has no suffix, and only this process has it."""
    return path.suffix.lower() not in ("", *PLAIN)


def _read_apart(workflow: Workflow, paths: Sequence[Path], max_characters: int) -> Generator[Json]:
    """One process reads all the files. If one of them ends it, another goes on with the rest."""
    files = {name: data.decode() for name, data in workflow.files.items()}
    libraries = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
    pending = list(map(str, paths))
    while pending:
        request = [files, pending, max_characters, MAX_MEMORY_BYTES, MAX_CPU_SECONDS]
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=child_environment("reader", libraries),
        ) as child:
            assert child.stdin is not None
            assert child.stdout is not None
            try:
                with child.stdin:
                    child.stdin.write(json.dumps(request).encode())
                for line in child.stdout:
                    pending.pop(0)
                    yield json.loads(line)
            finally:
                child.kill()
        if pending:
            yield _too_costly(pending.pop(0))


def _answer(read: DocumentReader, path: Path, max_characters: int) -> Json:
    """A document's fields, or a refusal's, or None if a library is missing."""
    try:
        document = read(path, max_characters)
    except ImportError:
        return None
    except MemoryError:
        return _too_costly(str(path))
    except Exception as error:
        if getattr(error, "ending", None) != InvalidInput.ending:  # Frozen code has its own class.
            raise
        return [getattr(error, name) for name in ("code", "message", "remedy")]
    # The first release's readers give only the text.
    return asdict(Document(document) if isinstance(document, str) else Document(*document))


def _too_costly(path: str) -> list[str]:
    message = (
        f"{path} could not be read within {MAX_MEMORY_BYTES // 1024**2:,} MiB of memory and "
        f"{MAX_CPU_SECONDS} seconds."
    )
    return ["file-too-large", message, "Export it again, or give the relevant part."]


def _serve() -> Iterator[Json]:
    files, paths, max_characters, memory, seconds = json.load(sys.stdin)
    with suppress(ValueError, OSError):  # The limit is lower already, or macOS will not set it.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    read = reader_in({name: text.encode() for name, text in files.items()})
    for path in paths:
        signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends even native code.
        yield _answer(read, Path(path), max_characters)


if __name__ == "__main__":
    results, sys.stdout = sys.stdout, sys.stderr  # A library may print.
    for each in _serve():
        print(json.dumps(each), file=results, flush=True)
