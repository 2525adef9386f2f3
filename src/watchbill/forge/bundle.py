"""A candidate as an npm package for DeepSeek Harness. The same candidate gives the same bytes.

Every file of the package is frozen into the candidate, so a trial runs what will be packed.
"""

import gzip
import io
import os
import tarfile
from importlib.resources import files
from pathlib import Path

from watchbill.base.digests import digest, digest_bytes
from watchbill.forge.adapter.names import module_name, tool_name
from watchbill.forge.usage import examples_of, skill_for
from watchbill.forge.wheel import Archive
from watchbill.workflows.dsh.emit import emit, emit_inputs
from watchbill.workflows.dsh.subset import require_subset
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language import ir
from watchbill.workflows.language.checker import check
from watchbill.workflows.programs.frozen import BUNDLE, SCRIPT, SPEC, Frozen, Target, json_bytes
from watchbill.workflows.programs.packages import Build

_HOST_VERSIONS = "~0.2.1-rc.2"
_ENGINE = "@deepseek-ai/dsh-workflow-ptc"


def with_bundle(frozen: Frozen) -> Frozen:
    """Raises `InvalidSpec` for what DSH cannot do."""
    spec, manifest = frozen.spec, frozen.manifest
    require_subset(spec)
    program = check(frozen.files[SPEC])
    plugin = files(__package__).joinpath("plugin").iterdir()
    examples = enumerate(examples_of(spec), start=1)
    package = {
        **{each.name: each.read_bytes() for each in plugin if each.name.endswith(".mjs")},
        SCRIPT: emit(program).encode(),
        "inputs.mjs": emit_inputs(program).encode(),
        "workflow.json": json_bytes(_about(spec, program)),
        "package.json": json_bytes(_package_json(spec)),
        "cordis.patch.yml": json_bytes(_patch(package_name(manifest.id))),  # JSON is YAML.
        "SKILL.md": skill_for(frozen, Target.DSH).encode(),
        **{f"example-{number}.json": json_bytes(example) for number, example in examples},
    }
    added = {BUNDLE + name: data for name, data in package.items()}
    return Frozen.of({**frozen.files, **added}, manifest.compiler_version, manifest.functions)


def make_tarball(frozen: Frozen) -> Archive:
    members = dict(sorted(frozen.bundle.items()))
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path, data in members.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    packed = io.BytesIO()
    # Not compressed, because two versions of zlib need not compress alike.
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as stream:
        stream.write(content.getvalue())
    hashes = {path: digest_bytes(data) for path, data in members.items()}
    build = Build(draft_ref=frozen.hash, files=hashes, metadata_hash=digest({}))
    name = f"{package_name(frozen.manifest.id)}-{frozen.manifest.version}-h{frozen.hash[:12]}.tgz"
    return Archive(name, packed.getvalue(), build)


def package_name(workflow_id: str) -> str:
    return module_name(workflow_id).replace("_", "-")


def facts_folder(workflow_id: str, draft_ref: str) -> Path:
    """Where the plugin notes that this user's DSH has loaded it, and that it has succeeded."""
    home = Path(os.environ.get("DSH_HOME") or Path.home() / ".dsh")
    return home / "workflows" / workflow_id / "packages" / draft_ref


def _about(spec: Json, program: ir.Program) -> Json:
    contract, defaults = spec["inputContract"], spec.get("defaults", {})
    required = [key for key in contract.get("required", ()) if key not in defaults]
    return {
        "tool": tool_name(spec["id"]),
        "description": spec["description"],
        "parameters": {**contract, "required": required},
        "maxCalls": program.max_calls,
        "tasks": [
            {"name": a.id, "prompt": a.task.prompt, "maxOutputTokens": a.task.max_output_tokens}
            for a in program.agents
        ],
    }


def _package_json(spec: Json) -> Json:
    return {
        "name": package_name(spec["id"]),
        "version": spec["version"],
        "description": spec["description"],
        "keywords": ["dsh-plugin"],
        "type": "module",
        "exports": {
            ".": "./index.mjs",
            "./package.json": "./package.json",
            "./cordis.patch.yml": "./cordis.patch.yml",
        },
        "engines": {"dsh": _HOST_VERSIONS},
        "dsh": {"bundle": {"patch": "./cordis.patch.yml"}},
    }


def _patch(name: str) -> Json:
    """With its own instance of DSH's engine: `dsh web` has none at the root, or under PTC."""
    group = {
        "id": f"{name}-group",
        "name": "cordis:group",
        "group": True,
        "isolate": {"workflowEngine": True},
        "config": [{"id": f"{name}-engine", "name": _ENGINE}, {"id": name, "name": name}],
    }
    return [{"insert": [group]}]
