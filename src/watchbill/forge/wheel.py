"""A candidate as a wheel. The same candidate always gives the same bytes."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass

from watchbill.base.digests import digest, digest_bytes
from watchbill.forge.adapter.names import command_name, module_name
from watchbill.forge.usage import examples_of, skill_for
from watchbill.workflows.programs.frozen import Frozen, json_bytes
from watchbill.workflows.programs.packages import BUILD, ENTRY_POINTS, Build

_NO_TIME = (1980, 1, 1, 0, 0, 0)
_UNIX = 3
_READABLE_FILE = 0o100644 << 16


@dataclass(frozen=True)
class Archive:
    name: str
    content: bytes
    build: Build


def make_wheel(frozen: Frozen) -> Archive:
    module = module_name(frozen.manifest.id)
    # With the hash in the version, pip never takes one candidate for another that it already has.
    version = f"{frozen.manifest.version}+h{frozen.hash[:12]}"
    files = _package_files(frozen)
    metadata = _metadata(frozen, module, version)
    build = Build(
        draft_ref=frozen.hash, files=_hashes(files), metadata_hash=digest(_hashes(metadata))
    )
    info = f"{module}-{version}.dist-info"
    members = {f"{module}/{path}": data for path, data in sorted(files.items())}
    members[f"{module}/{BUILD}"] = build.stored
    members |= {f"{info}/{path}": data for path, data in metadata.items()}
    members[f"{info}/RECORD"] = _record(members, f"{info}/RECORD")
    return Archive(f"{module}-{version}-py3-none-any.whl", _archive(members), build)


def _package_files(frozen: Frozen) -> dict[str, bytes]:
    spec = frozen.spec
    examples = enumerate(examples_of(spec), start=1)
    return {
        **frozen.stored_files,
        "__init__.py": b'"""A Watchbill workflow. Its steps are in program.py."""\n',
        "SKILL.md": skill_for(frozen).encode(),
        "contracts/input.json": json_bytes(spec["inputContract"]),
        "contracts/output.json": json_bytes(spec["outputContract"]),
        **{f"examples/{number}.json": json_bytes(example) for number, example in examples},
    }


def _metadata(frozen: Frozen, module: str, version: str) -> dict[str, bytes]:
    workflow_id = frozen.manifest.id
    summary = "".join(filter(str.isprintable, " ".join(frozen.spec["description"].split())))
    lines = {
        "METADATA": [
            "Metadata-Version: 2.1",
            f"Name: {module.replace('_', '-')}",
            f"Version: {version}",
            f"Summary: {summary[:500]}",
            "Requires-Python: >=3.11",
            "Requires-Dist: watchbill",
            "Requires-Dist: google-re2>=1.1",
            "Requires-Dist: jsonschema>=4.26",
            "Requires-Dist: mcp>=2.4,<3",
        ],
        "WHEEL": [
            "Wheel-Version: 1.0",
            "Generator: watchbill",
            "Root-Is-Purelib: true",
            "Tag: py3-none-any",
        ],
        "entry_points.txt": [
            "[console_scripts]",
            f"{command_name(workflow_id)} = {module}.adapter.command:main",
            f"[{ENTRY_POINTS}]",
            f"{workflow_id} = {module}",
        ],
    }
    return {name: "\n".join([*each, ""]).encode() for name, each in lines.items()}


def _hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: digest_bytes(data) for path, data in sorted(files.items())}


def _record(members: Mapping[str, bytes], own_path: str) -> bytes:
    lines = []
    for path, data in members.items():
        encoded = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{path},sha256={encoded},{len(data)}\n")
    return "".join([*lines, f"{own_path},,\n"]).encode()


def _archive(members: Mapping[str, bytes]) -> bytes:
    """Uncompressed, because two versions of zlib need not compress alike."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in members.items():
            entry = zipfile.ZipInfo(path, _NO_TIME)
            entry.create_system = _UNIX
            entry.external_attr = _READABLE_FILE
            archive.writestr(entry, data)
    return content.getvalue()
