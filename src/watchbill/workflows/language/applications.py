"""Checking a call of one of the catalog's functions against its signature."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from jsonschema import Draft202012Validator

from watchbill.workflows import catalog
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language import ir
from watchbill.workflows.language.diagnostics import Code, Findings, Path
from watchbill.workflows.language.grammar import Form, explain, nearest
from watchbill.workflows.language.scopes import INPUTS, Scope, Typed, Values
from watchbill.workflows.language.shapes import Shape
from watchbill.workflows.language.signatures import Arguments, Mismatch, Parameter, Signature

MAX_SHAPE_SIZE = 10_000
MAX_SHAPE_DEPTH = 40

T = TypeVar("T")


@dataclass(frozen=True)
class Application:
    call: ir.Call
    returns: Shape
    tested: ir.Value | None


class Applications:
    def __init__(self, form: Form, findings: Findings, values: Values) -> None:
        self.used: set[str] = set()
        self._form = form
        self._report = findings.add
        self._values = values

    def find(self, name: str, path: Path, known: Mapping[str, T], unknown: Code) -> T | None:
        if name not in known:
            self._report(unknown, path, f"{name[:100]!r} is not in the list.", nearest(name, known))
            return None
        self.used.add(name)
        return known[name]

    def check(
        self, node: Json, path: Path, scope: Scope, known: Mapping[str, Signature], unknown: Code
    ) -> Application | None:
        """A transform's or an assert's `use` and `with`."""
        signature = None
        if self._form.is_sound((*path, "use")):
            signature = self.find(node["use"], (*path, "use"), known, unknown)
        path = (*path, "with")
        if not self._form.is_usable(path):
            return None
        if signature is None:
            for name, value in node["with"].items():
                self._values.check(value, (*path, name), scope, maybe=True)
            return None
        arguments = self._arguments(node["with"], path, scope, signature)
        if arguments is None or (returns := self._returns(signature, arguments, path)) is None:
            return None
        values = tuple((name, typed.value) for name, typed in arguments.items())
        if signature.any_names:
            keywords: tuple[tuple[str, ir.Value], ...] = (("fields", ir.Fields(values)),)
        else:
            keywords = tuple((_keyword(name), value) for name, value in values)
        tested = [arguments[name].value for name, p in signature.parameters.items() if p.tested]
        call = ir.Call(f"{signature.module}.{node['use']}", keywords)
        return Application(call, returns, tested[0] if tested else None)

    def normalise(
        self, entry: Json, path: Path, inputs: Typed | None
    ) -> tuple[ir.Call, Typed] | None:
        """One entry of `normalise`, and the inputs as they are after it."""
        if not self._form.is_sound(path):
            return None
        found = self.find(
            entry["use"], (*path, "use"), catalog.NORMALISERS, Code.UNKNOWN_NORMALISER
        )
        if found is None:
            return None
        settings = entry.get("settings", {})
        errors = list(Draft202012Validator(found.settings).iter_errors(settings))
        for code, place, message, remedy in (each for error in errors for each in explain(error)):
            self._report(code, (*path, "settings", *place), message, remedy)
        remedy = f"Change inputContract. {found.about}"
        inputs = self._values.require(inputs, found.takes, path, remedy)
        if errors or inputs is None:
            return None
        keywords = [(_keyword(key), ir.Literal(ir.frozen_json(v))) for key, v in settings.items()]
        call = ir.Call(f"{found.module}.{entry['use']}", ((INPUTS, inputs.value), *keywords))
        return call, Typed(inputs.value, inputs.shape.with_fields(found.gives(settings)))

    def _arguments(
        self, given: Json, path: Path, scope: Scope, signature: Signature
    ) -> dict[str, Typed] | None:
        parameters = (
            dict.fromkeys(given, Parameter()) if signature.any_names else signature.parameters
        )
        arguments = {}
        complete = True
        for name in sorted(given.keys() - parameters.keys()):
            message = "The function has no such argument."
            self._report(Code.UNKNOWN_FIELD, (*path, name), message, nearest(name, parameters))
        for name, parameter in parameters.items():
            if name not in given:
                if not parameter.optional:
                    complete = False
                    remedy = f"Add it. {signature.about}"
                    self._report(Code.MISSING_FIELD, (*path, name), "This is required.", remedy)
            elif typed := self._argument(given[name], (*path, name), scope, parameter, signature):
                arguments[name] = typed
            else:
                complete = False
        return arguments if complete else None

    def _argument(
        self, value: Json, path: Path, scope: Scope, parameter: Parameter, signature: Signature
    ) -> Typed | None:
        typed = self._values.check(value, path, scope, maybe=parameter.maybe)
        if typed and parameter.literal and not isinstance(typed.value, ir.Literal):
            message = "This must be known before the run."
            self._report(Code.LITERAL_REQUIRED, path, message, 'Write {"literal": ...}.')
            return None
        remedy = f"Give a value of that type. {signature.about}"
        return self._values.require(typed, parameter.shape, path, remedy)

    def _returns(self, signature: Signature, given: dict[str, Typed], path: Path) -> Shape | None:
        if isinstance(signature.returns, Shape):
            return signature.returns
        arguments = Arguments(
            shapes={name: typed.shape for name, typed in given.items()},
            literals={
                name: json.loads(typed.value.value)
                for name, typed in given.items()
                if isinstance(typed.value, ir.Literal)
            },
        )
        try:
            shape = signature.returns(arguments)
        except Mismatch as error:
            self._report(Code.TYPE_MISMATCH, (*path, error.parameter), error.message, error.remedy)
            return None
        if shape.size > MAX_SHAPE_SIZE or shape.depth > MAX_SHAPE_DEPTH:
            message = f"The result has over {MAX_SHAPE_SIZE:,} parts or {MAX_SHAPE_DEPTH} levels."
            self._report(Code.VALUE_TOO_COMPLEX, path, message, "Put less into one value.")
            return None
        return shape


def _keyword(name: str) -> str:
    """Python's spelling of a name from the catalog."""
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
