"""The child process that serves one GGUF file on loopback, with llama.cpp.

When it has been idle for a while, llama.cpp frees the model and loads it again for the next
request. The port stays open, so an agent that comes back from a long tool call finds it there.
"""

import mmap
import os
import re
import signal
from pathlib import Path
from typing import Any

from watchbill.agents.local.child import Parent, unusable
from watchbill.agents.local.tool_template import with_tools

_SLOTS = 2
_LONGEST_CONTEXT = 32_768  # Memory is set aside for all of it, and some models allow a million.
_WARNINGS_ONLY = 2

# The header's entry ARCHITECTURE.context_length, of type 4 (uint32). The `gguf` library's reader
# would take seconds to parse the whole vocabulary first.
_CONTEXT_ENTRY = re.compile(rb"\.context_length\x04\0\0\0(.{4})", re.DOTALL)
_TEMPLATE_ENTRY = re.compile(rb"tokenizer\.chat_template\x08\0\0\0(.{8})", re.DOTALL)  # A string.
_HEADER_BYTES = 64 * 2**20


def main() -> None:
    # By default OpenMP's threads spin for long while they wait for each other, which makes the
    # model a hundred times slower as soon as another program takes one of its cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    parent = Parent()
    server = None

    def start() -> str:
        nonlocal server
        server = _start(Path(parent.request["file"]), parent.request["key"], parent.request["idle"])
        return str(server.listening_address)

    if parent.answer(start):
        while True:
            signal.pause()


def _start(file: Path, key: str, idle_seconds: int) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.model_alias = {file.stem}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.n_parallel = _SLOTS
    params.ctx_shift = False  # Shifting would drop the start of a prompt without a word.
    params.cache_ram_mib = 0  # Old prompts would otherwise pile up to 8 GB.
    params.cache_idle_slots = False
    params.sleep_idle_seconds = idle_seconds
    params.use_jinja = True
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = _WARNINGS_ONLY
    try:
        context, template = _read_header(file)
        params.n_ctx = _SLOTS * min(context, _LONGEST_CONTEXT)
        if (extended := with_tools(template)) != template:
            params.chat_template = extended
        return xllamacpp.Server(params)
    except (RuntimeError, ValueError, OSError) as error:
        raise unusable(
            "model-not-loaded",
            f"llama.cpp cannot load {file}: {error}",
            "Check that it is a whole GGUF chat model that fits in memory. If it is a damaged "
            "download, delete it. The logs folder in Watchbill's home has the details.",
        ) from error


def _read_header(file: Path) -> tuple[int, str]:
    """The model's context length, and its chat template if it has one."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
        context = _CONTEXT_ENTRY.search(data, 0, _HEADER_BYTES)
        if not context:
            raise ValueError("it states no context length")
        template = b""
        if entry := _TEMPLATE_ENTRY.search(data, 0, _HEADER_BYTES):
            length = min(int.from_bytes(entry[1], "little"), _HEADER_BYTES)
            template = data[entry.end() : entry.end() + length]
        return int.from_bytes(context[1], "little"), template.decode(errors="replace")


if __name__ == "__main__":
    main()
