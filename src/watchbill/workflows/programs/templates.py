"""The specs of the built-in workflows. The three briefs are one spec under different rules."""

import json
from importlib.resources import files

from watchbill.workflows.kernel.contracts import Json

SOURCE_BRIEF = "source-brief"
LONG_SOURCE_BRIEF = "source-brief-long"
STRICT_SOURCE_BRIEF = "source-brief-strict"
BUILT_IN = (SOURCE_BRIEF, LONG_SOURCE_BRIEF, STRICT_SOURCE_BRIEF, "action-items", "ticket-triage")

_IF_TOO_LARGE = {
    SOURCE_BRIEF: "Give less. --long (the workflow source-brief-long) takes 64 materials of "
    "1,000,000 characters, and reads them in parts. Nothing is ever cut short.",
    STRICT_SOURCE_BRIEF: "Give less, or leave out --strict (use the workflow source-brief), to "
    "take 64 materials of 200,000 characters. Nothing is ever cut short.",
}


def template(name: str) -> Json:
    file = SOURCE_BRIEF if name.startswith(SOURCE_BRIEF) else name
    spec = json.loads(files("watchbill.workflows").joinpath("specs", f"{file}.json").read_bytes())
    if name == LONG_SOURCE_BRIEF:
        _read_in_parts(spec)
    elif name == STRICT_SOURCE_BRIEF:
        _make_strict(spec)
    return {**spec, "id": name}


def built_in_spec(name: str) -> Json:
    """The template, with remedies that would be no use to someone who runs a copy of it."""
    spec = template(name)
    if name in _IF_TOO_LARGE:
        spec["normalise"][-1]["settings"]["remedy"] = _IF_TOO_LARGE[name]
    return spec


def _read_in_parts(spec: Json) -> None:
    spec["description"] += " A long document is read in parts."
    spec["limits"]["maxAgentCalls"] = 975
    spec["normalise"][-1]["settings"]["maxEach"] = 1_000_000
    spec["steps"][0]["fit"] = "read_in_parts"


def _make_strict(spec: Json) -> None:
    _, collect, branch = spec["steps"]
    spec["description"] = spec["description"].replace("64", "4 short")
    spec["description"] += " One wrong quote fails its document."
    spec["limits"]["maxAgentCalls"] = 5
    spec["normalise"][-1]["settings"] = {"maxMaterials": 4, "maxEach": 8000, "maxTogether": 24_000}
    collect["with"] |= {"keepVerified": {"literal": False}, "exactParagraph": {"literal": True}}
    del branch["then"][1]["fit"]
