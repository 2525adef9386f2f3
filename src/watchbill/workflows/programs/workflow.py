"""A workflow that is ready to run: frozen bytes, imported from memory.

The bytes that were verified are the bytes that run. No file is read again, no bytecode cache is
trusted, and the kernel that is installed today plays no part.
"""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import Host, Program, Runtime
from watchbill.workflows.programs.frozen import Frozen

_PACKAGE = "_watchbill_frozen"
_importing = threading.Lock()

DocumentReader = Callable[[Path, int], str | tuple[str, Sequence[Sequence[str]]]]


@dataclass(frozen=True)
class Workflow:
    name: str
    hash: str
    """Changes with any byte of the spec, the program, the runtime or the checks."""
    input_contract: Json
    normalise: Callable[[Json], Json]
    """From inputs to the snapshot that the program sees. It refuses what breaks the contract."""
    max_calls: int
    program: Program
    runtime: Callable[[Host, int], Runtime]
    read_document: DocumentReader
    as_materials: Callable[[Sequence[str], Sequence[str]], list[dict[str, str]]]
    material_limits: Json
    """The settings of `split_materials`, or None if the spec does not use it."""
    functions: frozenset[str]
    files: Mapping[str, bytes] = field(repr=False)
    build: str | None = None
    """The hash of the package that it came from."""
    bundle: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Its package for DSH. If it has one, that runs in place of `program`."""

    @classmethod
    def load(cls, frozen: Frozen, build: str | None = None) -> "Workflow":
        importer = _Importer(frozen.files)
        program, runtime, reader = importer.take("program", "kernel.runtime", "readers.documents")
        settings = {each["use"]: each.get("settings") for each in frozen.spec.get("normalise", ())}
        return cls(
            name=frozen.manifest.id,
            hash=frozen.hash,
            input_contract=program.INPUT_CONTRACT,
            normalise=program.normalise,
            max_calls=program.MAX_CALLS,
            program=program.run,
            runtime=runtime.Runtime,
            read_document=reader.read_document,
            as_materials=reader.as_materials,
            material_limits=settings.get("split_materials"),
            functions=frozenset(frozen.manifest.functions),
            files=frozen.files,
            build=build,
            bundle=frozen.bundle,
        )

    @property
    def takes_materials(self) -> bool:
        return self.material_limits is not None

    @property
    def is_brief(self) -> bool:
        return "assemble_brief" in self.functions


def reader_in(files: Mapping[str, bytes]) -> DocumentReader:
    """The reader alone, for the process that parses documents."""
    read: DocumentReader = _Importer(files).take("readers.documents")[0].read_document
    return read


class _Importer(MetaPathFinder, Loader):
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = {"__init__.py": b"", **files}

    def take(self, *names: str) -> list[ModuleType]:
        """Import these modules, and leave no trace by which another workflow could get them."""
        with _importing:
            sys.meta_path.insert(0, self)
            try:
                return [import_module(f"{_PACKAGE}.{name}") for name in names]
            finally:
                sys.meta_path.remove(self)
                for name in [name for name in list(sys.modules) if name.startswith(_PACKAGE)]:
                    del sys.modules[name]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, *inner = name.split(".")
        for file in ("/".join([*inner, "__init__.py"]), "/".join(inner) + ".py"):
            if package == _PACKAGE and file in self._files:
                return ModuleSpec(name, self, origin=file, is_package=file.endswith("__init__.py"))
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        file = str(module.__spec__.origin)
        exec(_compiled(self._files[file], file), vars(module))


@lru_cache(maxsize=64)
def _compiled(source: bytes, file: str) -> CodeType:
    return compile(source, f"<frozen {file}>", "exec", dont_inherit=True)
