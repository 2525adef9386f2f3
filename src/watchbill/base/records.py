"""Base types for frozen records, and for the forms that people fill in by hand."""

import re
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from watchbill.base.errors import BadInput, suggest

MAX_PROBLEMS = 50


class Record(BaseModel):
    """A frozen value that is stored or sent as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def but(self, **changes: object) -> Self:
        """A copy with other values, which are not validated."""
        return self.model_copy(update=changes)


class Form(Record):
    """A record that a person types. Keys forgive case and hyphens; a wrong one gets a hint."""

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() <= cls.__pydantic_fields__.keys():
            return data
        tidy, faults = {}, []
        for typed, value in data.items():
            key = tidy_key(typed)
            if key not in cls.model_fields:
                faults.append(key_error(str(typed), f"Unknown key. {cls.hint_for(key)}"))
            elif key in tidy:
                faults.append(key_error(str(typed), "This key is given twice. Remove one."))
            else:
                tidy[key] = value
            if len(faults) == MAX_PROBLEMS:
                break
        if not faults:
            return tidy
        errors = [InitErrorDetails(type=fault, input=None) for fault in faults]
        raise ValidationError.from_exception_data(cls.__name__, errors + cls._errors_of(tidy))

    @classmethod
    def _errors_of(cls, known: dict[str, Any]) -> list[InitErrorDetails]:
        """Those of single keys. What the table lacks as a whole may be what was misspelt."""
        try:
            cls.model_validate(known)
        except ValidationError as error:
            return [
                InitErrorDetails(type=_as_raised(each), loc=each["loc"], input=None)
                for each in error.errors()
                if each["loc"] and each["type"] != "missing"
            ]
        return []

    @classmethod
    def hint_for(cls, unknown_key: str) -> str:
        return suggest(unknown_key, cls.model_fields)


def tidy_key(typed: object) -> str:
    return str(typed).strip().lower().replace("-", "_")


def _as_raised(error: ErrorDetails) -> PydanticCustomError:
    key = error.get("ctx", {}).get("key")
    return PydanticCustomError(error["type"], "{problem}", {"key": key, "problem": error["msg"]})


def key_error(key: str, problem: str) -> PydanticCustomError:
    """An error that a validator of a whole table raises to blame one key of it."""
    return PydanticCustomError(
        "key", "{problem}", {"problem": problem, "key": key.encode(errors="replace").decode()}
    )


class Choice(StrEnum):
    """One of a fixed set of words, in any letter case and with `_` for `-`."""

    @classmethod
    def parse(cls, typed: str, what: str, code: str = "invalid-input") -> Self:
        """For a word from a command line, where a space may stand for a hyphen too."""
        try:
            return cls("-".join(typed.split()))
        except ValueError:
            remedy = suggest(typed, map(str, cls))
            raise BadInput(code, f"{typed[:40]!r} is not {what}.", remedy) from None

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        typed = str(value).strip().lower().replace("_", "-")
        return next((member for member in cls if member.replace("_", "-") == typed), None)


def _check_name(text: str) -> str:
    name = text.strip()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ValueError("Use 1 to 64 letters, digits, '_', '-' or '.', such as \"log-watch\".")
    return name


def _check_variable(text: str) -> str:
    name = text.strip()
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise ValueError("Give the name of an environment variable, not its value.")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
"""An id that the owner chooses. Letters of any script are allowed."""

VariableName = Annotated[str, AfterValidator(_check_variable)]
