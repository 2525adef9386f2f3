"""A workflow's bytes, and the one hash that stands for them all."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from watchbill.base.digests import digest, digest_bytes
from watchbill.base.errors import Refused
from watchbill.base.records import Choice, Record
from watchbill.workflows.kernel.contracts import Json

SPEC = "spec.json"
PROGRAM = "program.py"
MANIFEST = "manifest.json"
BUNDLE = "dsh/"
SCRIPT = "workflow.js"

ADAPTER_VERSION = 1
"""Raise it when `hosting` or `kernel.runtime.Host` changes so that frozen bytes no longer fit."""

_CHECKS = {
    f"kernel/{name}.py"
    for name in (
        *("checks", "contracts", "evidence", "quotes"),
        *("search", "sentences", "tokens", "validator"),
    )
}


class Target(Choice):
    """What a candidate is tried on and packaged for."""

    PYTHON = "python"
    DSH = "dsh"


class Manifest(Record):
    id: str
    version: str
    spec_hash: str
    compiler_version: int
    program_hash: str
    runtime_hash: str
    checks_hash: str
    adapter_version: int
    adapter_hash: str
    functions: tuple[str, ...]
    """What it uses from the catalog."""

    @property
    def has_adapter(self) -> bool:
        """A built-in workflow has none, as it is never packaged."""
        return self.adapter_hash != digest({})


@dataclass(frozen=True)
class Frozen:
    manifest: Manifest
    files: Mapping[str, bytes]

    @classmethod
    def of(
        cls,
        files: Mapping[str, bytes],
        compiler_version: int,
        functions: Collection[str],
        adapter_version: int = ADAPTER_VERSION,
    ) -> "Frozen":
        hashes = {name: digest_bytes(data) for name, data in files.items()}

        def hash_of(names: Collection[str]) -> str:
            return digest({name: hashes[name] for name in names})

        kernel = {name for name in files if name.startswith(("kernel/", "readers/"))}
        spec = json.loads(files[SPEC])
        manifest = Manifest(
            id=spec["id"],
            version=spec["version"],
            spec_hash=hashes[SPEC],
            compiler_version=compiler_version,
            program_hash=hashes[PROGRAM],
            runtime_hash=hash_of(kernel - _CHECKS),
            checks_hash=hash_of(kernel & _CHECKS),
            adapter_version=adapter_version,
            adapter_hash=hash_of(files.keys() - kernel - {SPEC, PROGRAM}),
            functions=tuple(sorted(functions)),
        )
        return cls(manifest, files)

    @classmethod
    def read(cls, folder: Path, expected_hash: str, remedy: str) -> "Frozen":
        """The bytes in a folder, provided that they are those that the hash was made from."""
        with refusing_damage(folder, remedy):
            stored = (folder / MANIFEST).read_bytes()
            said = Manifest.model_validate_json(stored)
            paths = [folder / SPEC, folder / PROGRAM, *folder.glob("*/*.py")]
            paths += folder.glob(f"{BUNDLE}[!.]*")
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
            frozen = cls.of(files, said.compiler_version, said.functions, said.adapter_version)
            if frozen.hash != expected_hash or frozen.stored_files[MANIFEST] != stored:
                raise ValueError
        if said.adapter_version != ADAPTER_VERSION:
            message = f"{said.id} was made for another version of Watchbill."
            raise Refused("incompatible-workflow", message, f"Validate its {SPEC} again.")
        return frozen

    @cached_property
    def hash(self) -> str:
        return digest(self.manifest.model_dump(mode="json"))

    @property
    def spec(self) -> Json:
        return json.loads(self.files[SPEC])

    @property
    def target(self) -> Target:
        return Target.DSH if BUNDLE + SCRIPT in self.files else Target.PYTHON

    @property
    def bundle(self) -> dict[str, bytes]:
        """The files of its package for DSH, if that is its target."""
        return {
            name.removeprefix(BUNDLE): data
            for name, data in self.stored_files.items()
            if self.target is Target.DSH and (name.startswith(BUNDLE) or name in (SPEC, MANIFEST))
        }

    @property
    def stored_files(self) -> dict[str, bytes]:
        return {**self.files, MANIFEST: json_bytes(self.manifest.model_dump(mode="json"))}


def json_bytes(value: Json) -> bytes:
    return (json.dumps(value, ensure_ascii=False, indent=2) + "\n").encode()


@contextmanager
def refusing_damage(folder: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        message = f"The files of {folder.name} are missing, or are not those that were hashed."
        raise Refused("tampered", message, remedy) from error
