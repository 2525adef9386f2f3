"""A new spec to edit: from a template, or from a brief that went well."""

import json
import re
from pathlib import Path

import yaml

from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.home import Home
from watchbill.workflows.inputs.datafiles import is_yaml
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.materials import TOPIC_LANGUAGE
from watchbill.workflows.programs import candidates, packages
from watchbill.workflows.programs.registry import full_name
from watchbill.workflows.programs.templates import BUILT_IN, template
from watchbill.workflows.results.records import RunStatus, WorkflowRun
from watchbill.workflows.results.store import find_folder

_WIDTH = 100


def from_template(name: str) -> Json:
    wanted = full_name(name)
    if wanted not in BUILT_IN:
        message = f"There is no template named {name[:100]!r}."
        raise BadInput("unknown-template", message, suggest(wanted, BUILT_IN))
    return template(wanted)


def from_run(home: Home, run_id: str) -> Json:
    """The run's spec, with its dimensions as defaults. Its topic and materials stay behind."""
    folder = find_folder(home, run_id)
    run = folder.run()
    if run.status is not RunStatus.SUCCEEDED or not run.is_brief:
        message = f"Run {run.run_id} is not a brief that succeeded."
        raise Refused("no-report", message, "`watchbill briefs` lists runs. Or use --template.")
    spec, snapshot = _spec_of(home, run), folder.stored_input()
    contract = spec["inputContract"]
    kept = {
        name: snapshot[name]
        for name in ("dimensions", "language")
        if name in contract["properties"] and snapshot.get(name, TOPIC_LANGUAGE) != TOPIC_LANGUAGE
    }
    contract["required"] = [name for name in contract.get("required", ()) if name not in kept]
    head = {key: spec[key] for key in ("id", "version", "description")}
    return {**head, "defaults": None, **spec} | {"defaults": spec.get("defaults", {}) | kept}


def write_spec(spec: Json, path: Path) -> str:
    """Write a new file, and return the spec's id, which is the file's name if that can be one."""
    if path.stem != "spec" and re.fullmatch("(?=.{1,40}$)[a-z][a-z0-9]*(-[a-z0-9]+)*", path.stem):
        spec = {**spec, "id": path.stem}
    if is_yaml(path):
        text = yaml.dump(spec, None, _Dumper, allow_unicode=True, sort_keys=False, width=_WIDTH)
    else:
        text = _compact_json(spec) + "\n"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        message = f"Cannot create {path}: {error.strerror}."
        raise BadInput("unusable-file", message, "Give the path of a new file.") from error
    return str(spec["id"])


def _spec_of(home: Home, run: WorkflowRun) -> Json:
    if run.candidate in candidates.stored(home):
        frozen = candidates.find(home, run.candidate)
        if frozen.manifest.has_adapter:
            return frozen.spec
    return packages.find(run.workflow).frozen.spec if run.build else from_template(run.workflow)


def _compact_json(value: Json, indent: str = "", taken: int = 0) -> str:
    """Indented JSON in which whatever fits on one line stays there, as a reference does."""
    line = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or len(indent) + taken + len(line) < _WIDTH:
        return line
    inner = indent + "  "
    if isinstance(value, list):
        parts = [inner + _compact_json(each, inner) for each in value]
    else:
        heads = {f"{_compact_json(key)}: ": each for key, each in value.items()}
        parts = [inner + head + _compact_json(v, inner, len(head)) for head, v in heads.items()]
    return "\n".join([line[0], ",\n".join(parts), indent + line[-1]])


class _Dumper(yaml.SafeDumper):
    """Prompts as blocks, and values on one line."""

    def represent_scalar(self, tag: str, value: Json, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def represent_mapping(
        self, tag: str, mapping: Json, flow_style: Json = None
    ) -> yaml.MappingNode:
        is_value = list(mapping) in (["ref"], ["literal"])
        return super().represent_mapping(tag, mapping, is_value)
