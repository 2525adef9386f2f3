"""From a spec to its IR, or to all its diagnostics."""

import json
import re
from dataclasses import replace

from watchbill.base.digests import canonical
from watchbill.base.secrets import Secrets
from watchbill.workflows.inputs.datafiles import Excess, find_fault
from watchbill.workflows.kernel.contracts import Json, short_message
from watchbill.workflows.kernel.validator import find_errors
from watchbill.workflows.language import ir
from watchbill.workflows.language.agent_schemas import check_agent_schema
from watchbill.workflows.language.applications import Applications
from watchbill.workflows.language.contracts import check_contract
from watchbill.workflows.language.diagnostics import Code, Findings, Path
from watchbill.workflows.language.grammar import MAX_AGENT_CALLS, Form, nearest
from watchbill.workflows.language.scopes import INPUTS, Scope, Typed, Values
from watchbill.workflows.language.shapes import Shape
from watchbill.workflows.language.steps import Declarations, Steps, node_ids

MAX_SPEC_BYTES = 256 * 1024
MAX_SPEC_VALUES = 10_000
MAX_SPEC_DEPTH = 32

_CODES = {Excess.SIZE: Code.SPEC_TOO_LARGE, Excess.DEPTH: Code.SPEC_TOO_DEEP, None: Code.NOT_JSON}


def canonical_spec(spec: object, secrets: Secrets | None) -> bytes:
    """The one spelling of a spec, which is all that is hashed, stored and compiled."""
    findings = Findings()
    if fault := find_fault(spec, MAX_SPEC_DEPTH, MAX_SPEC_VALUES, MAX_SPEC_BYTES):
        findings.add(_CODES[fault.excess], fault.path, fault.message, fault.remedy)
        raise findings.refusal()
    # This goes before any other diagnostic, which might quote the secret.
    if secrets and (redacted := secrets.redact(spec)) != spec:
        names = sorted(set(re.findall(r"\[redacted (\S+?)]", json.dumps(redacted))))
        message = f"The spec holds the value of {', '.join(names)}, and would publish it."
        findings.add(Code.SECRET_IN_SPEC, (), message, "Take it out. A workflow needs no key.")
        raise findings.refusal()
    if isinstance(spec, dict):
        spec = {key: value for key, value in spec.items() if key != "$schema"}
    return canonical(spec)


def check(canonical_bytes: bytes) -> ir.Program:
    """Raises `InvalidSpec`."""
    spec = json.loads(canonical_bytes)
    findings = Findings(spec)
    form = Form(spec, findings)
    if not form.is_usable(()):
        raise findings.refusal()
    values = Values(form, findings, _distinct_ids(spec, findings))
    functions = Applications(form, findings, values)

    inputs = _check_inputs(spec, form, findings)
    normalisers: list[ir.Call] = []
    if not form.is_usable(("normalise",)):
        inputs = None
    else:
        for index, entry in enumerate(spec.get("normalise", ())):
            call, inputs = functions.normalise(entry, ("normalise", index), inputs) or (None, None)
            normalisers += filter(None, [call])

    steps = Steps(_declarations(spec, form, findings), form, findings, values, functions)
    block, calls = steps.block(spec.get("steps"), ("steps",), Scope(inputs))
    if form.is_sound(("limits",)) and calls > (limit := spec["limits"]["maxAgentCalls"]):
        message = f"A run can make {calls:,} agent calls, and the limit is {limit:,}."
        remedy = "Lower the maxItems of a map, or remove a step."
        if calls <= MAX_AGENT_CALLS:
            remedy = f"Set it to {calls}, or lower the maxItems of a map."
        findings.add(Code.TOO_MANY_AGENTS, ("limits", "maxAgentCalls"), message, remedy)
    if findings:
        raise findings.refusal()
    return ir.Program(
        input_contract=ir.frozen_json(spec["inputContract"]),
        output_contract=ir.frozen_json(spec["outputContract"]),
        defaults=ir.frozen_json(spec.get("defaults", {})),
        normalisers=tuple(normalisers),
        steps=block,
        max_calls=calls,
        functions=frozenset(functions.used),
    )


def _distinct_ids(spec: Json, findings: Findings) -> frozenset[str]:
    seen: set[str] = set()
    for name, path in node_ids(spec.get("steps"), ("steps",)):
        if name in seen:
            remedy = "Rename one. Ids are unique across both blocks of a branch, too."
            findings.add(Code.DUPLICATE_NODE_ID, path, "An earlier node has this id.", remedy)
        seen.add(name)
    return frozenset(seen)


def _contract(spec: Json, key: str, form: Form, findings: Findings) -> Shape | None:
    return check_contract(spec[key], (key,), findings) if form.is_sound((key,)) else None


def _check_inputs(spec: Json, form: Form, findings: Findings) -> Typed | None:
    """The inputs as they are once the defaults are in and the contract has passed them."""
    shape = _contract(spec, "inputContract", form, findings)
    if shape is None:
        return None
    contract = spec["inputContract"]
    if contract.get("type") != "object" or "properties" not in contract:
        remedy = 'Give it "type": "object", and each input under "properties".'
        findings.add(Code.INVALID_SCHEMA, ("inputContract",), "It names no inputs.", remedy)
        return None
    if not form.is_sound(("defaults",)):
        return None
    defaults = spec.get("defaults", {})
    _check_defaults(contract, defaults, findings)
    if form.is_sound(("examples",)):
        for index, example in enumerate(spec.get("examples", ())):
            for error in find_errors(contract, defaults | example):
                path: Path = ("examples", index, *error.absolute_path)
                remedy = "Make it fit inputContract."
                findings.add(Code.INVALID_EXAMPLE, path, f"{short_message(error)}.", remedy)
    filled = shape.required | (defaults.keys() & shape.fields.keys())
    return Typed(ir.Read(INPUTS, ()), replace(shape, required=filled, closed=True))


def _check_defaults(contract: Json, defaults: Json, findings: Findings) -> None:
    for name in sorted(defaults.keys() - contract["properties"].keys()):
        remedy = nearest(name, contract["properties"])
        findings.add(Code.INVALID_DEFAULT, ("defaults", name), "There is no such input.", remedy)
    for error in find_errors(contract, defaults):
        if error.absolute_path:  # Alone, the defaults need not be a whole input.
            path = ("defaults", *error.absolute_path)
            remedy = "Make it fit inputContract."
            findings.add(Code.INVALID_DEFAULT, path, f"{short_message(error)}.", remedy)


def _declarations(spec: Json, form: Form, findings: Findings) -> Declarations:
    def assets(kind: str) -> Json:
        """An asset that is malformed is there, as None."""
        if not form.is_usable(("assets", kind)):
            return None
        table = spec.get("assets", {}).get(kind, {})
        return {key: table[key] if form.is_sound(("assets", kind, key)) else None for key in table}

    schemas = assets("schemas")
    return Declarations(
        prompts=assets("prompts"),
        schemas=schemas,
        answers={
            key: check_agent_schema(schema, ("assets", "schemas", key), findings)
            for key, schema in (schemas or {}).items()
            if schema is not None
        },
        output=_contract(spec, "outputContract", form, findings),
    )
