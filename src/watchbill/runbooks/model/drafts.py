"""Drafts: prose with exactly one fenced block of JSON, which is the contract."""

import json
from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import Source, is_too_deep
from watchbill.ledger.schema import storable
from watchbill.runbooks.folder import DRAFT, Folder
from watchbill.runbooks.model.contract import Contract

if TYPE_CHECKING:
    from markdown_it.token import Token

MAX_DRAFT_BYTES = 256 * 1024
TAGS = ("runbook-contract", "revision-contract")
PLACEHOLDER = "TODO:"


class Draft(Record):
    text: str
    sha256: str
    """Of the file's bytes, so that `sha256sum` gives the same."""
    contract: Contract


def parse(data: bytes, name: str, run_id: str, secrets: Secrets) -> Draft:
    text = _decode(data, name)
    require_no_secret(text, name, secrets)
    contract = Source(name).validate(Contract, _contract_block(text, name))
    if contract.run_id != run_id:
        message = f"{name} has the run_id {contract.run_id!r}, but belongs to {run_id!r}."
        raise BadInput("wrong-run-id", message, f'Write "run_id": "{run_id}".')
    if f'"{PLACEHOLDER}' in contract.model_dump_json():
        message = f"The contract in {name} still has text that starts with {PLACEHOLDER}"
        raise BadInput("unfinished-draft", message, "Fill it in.")
    return Draft(text=text, sha256=digest_bytes(data), contract=contract)


def require_no_secret(text: str, name: str, secrets: Secrets) -> None:
    if secrets.redact(text) != text:
        message = f"{name} holds the value of a secret."
        remedy = "Name its variable instead, and list that in pass_env under [runbooks]."
        raise BadInput("secret-in-draft", message, remedy)


def read(folder: Folder) -> bytes | None:
    return folder.read(DRAFT, MAX_DRAFT_BYTES + 1)


def around(contract_json: str, prose: str) -> str:
    return f"{prose}\n\n```{TAGS[0]}\n{contract_json}\n```\n"


def template(run_id: str) -> str:
    """A draft to fill in. It cannot be prepared while a placeholder is left."""
    contract = {
        "run_id": run_id,
        "title": f"{PLACEHOLDER} a few words",
        "desired_effect": f"{PLACEHOLDER} what is true when the work is done",
        "plan_summary": f"{PLACEHOLDER} how it will be done",
        "success_criteria": [
            {"id": "AC1", "description": f"{PLACEHOLDER} what must hold", "verification": "V1"}
        ],
        "milestones": [
            {
                "id": "M1",
                "title": f"{PLACEHOLDER} the first step",
                "expected_outcome": f"{PLACEHOLDER} what it leaves",
            }
        ],
        "verifications": [
            {
                "id": "V1",
                "description": f"{PLACEHOLDER} what the check shows",
                "command": f"{PLACEHOLDER} a command that exits 0 on success",
                "protect": ["tests/**"],
            }
        ],
        "required_verification_ids": ["V1"],
        "constraints": [],
        "non_goals": [],
    }
    prose = f"# {run_id}\n\nWrite the background, assumptions and open questions here."
    return around(json.dumps(contract, indent=2, ensure_ascii=False), prose)


def from_goal(run_id: str, goal: str, checks: Sequence[str]) -> str:
    """A complete draft: one milestone, which is reached when every check passes."""
    goal = goal.strip()
    verifications = [
        {"id": f"V{number}", "description": f"The owner's check {number}.", "command": command}
        for number, command in enumerate(checks, start=1)
    ]
    contract = {
        "run_id": run_id,
        "title": shorten(goal.partition("\n")[0], 80, placeholder="...").strip(".") or run_id,
        "desired_effect": goal,
        "plan_summary": "Study the code, make the changes that the goal needs, and run the checks.",
        "success_criteria": [
            {"id": f"AC{number}", "description": f"V{number} passes.", "verification": f"V{number}"}
            for number in range(1, len(checks) + 1)
        ],
        "milestones": [{"id": "M1", "title": "Reach the goal", "expected_outcome": goal}],
        "verifications": verifications,
        "constraints": [
            "Do not weaken or work around a check.",
            "Change only what the goal needs.",
        ],
    }
    return around(json.dumps(contract, indent=2, ensure_ascii=False), f"# {run_id}")


def prose_of(text: str) -> str:
    """A draft that was parsed before, less its contract."""
    start, end = _contract_blocks(text)[0].map or (0, 0)
    lines = text.split("\n")
    return "\n".join([*lines[:start], *lines[end:]]).strip()


def as_json(contract: Contract) -> str:
    return contract.model_dump_json(indent=2, exclude_none=True)


def _decode(data: bytes, name: str) -> str:
    if len(data) > MAX_DRAFT_BYTES:
        message = f"{name} is larger than the limit of {MAX_DRAFT_BYTES:,} bytes."
        raise BadInput("file-too-large", message, "Move the background to another file.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise BadInput("not-utf-8", f"{name} is not UTF-8 text.", "Save it as UTF-8.") from error


def _contract_blocks(text: str) -> list["Token"]:
    from markdown_it import MarkdownIt  # Every command loads this module.

    fences = [token for token in MarkdownIt().parse(text) if token.type == "fence"]
    return [each for each in fences if set(each.info.lower().split()) & set(TAGS)]


def _contract_block(text: str, name: str) -> Any:
    blocks = _contract_blocks(text)
    if len(blocks) != 1:
        message = f"{name} has {len(blocks)} contract blocks, and needs exactly one."
        remedy = f"Put the contract's JSON between a line ```{TAGS[0]} and a line ```."
        raise BadInput("contract-block", message, remedy)
    message = f"The contract in {name} is nested too deeply."
    too_deep = BadInput("invalid-json", message, "Flatten it.")
    opening_line = (blocks[0].map or [0])[0] + 1
    try:
        value = json.loads(blocks[0].content, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        message = f"{name}:{opening_line + error.lineno}: The contract is not JSON: {error.msg}."
        remedy = "JSON needs straight double quotes, and allows no comments or trailing commas."
        raise BadInput("invalid-json", message, remedy) from error
    except ValueError as error:
        raise BadInput("invalid-json", f"{name}: {error}", "Fix the contract.") from error
    except RecursionError:
        raise too_deep from None
    if is_too_deep(value):
        raise too_deep
    if not isinstance(value, dict):
        message = f"The contract in {name} is not a JSON object."
        raise BadInput("invalid-json", message, "Put its keys between { and }.")
    return value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"The key {key[:100]!r} is given twice.")
        found[storable(key)] = value
    return found
