"""A definition as a file that applies back to the same definition, from any folder."""

import tomllib
from contextlib import suppress
from typing import Any

import tomlkit
import yaml

from watchbill.automations.definitions.definition import (
    AgentWork,
    Definition,
    MessageWork,
    RoutineWork,
    WorkflowWork,
)
from watchbill.automations.definitions.form import AutomationForm
from watchbill.automations.definitions.resolve import DEFAULT_REPLAY_LIMIT, limits_for
from watchbill.config import Config
from watchbill.config.automations import Limits
from watchbill.config.sandbox import AS_CONFIGURED


def as_file(definition: Definition, config: Config) -> str:
    return as_text(_keys(definition, config))


def as_text(keys: dict[str, Any]) -> str:
    """TOML, or else front matter for what that cannot hold, such as a schema with a null."""
    with suppress(ValueError, TypeError):
        text = tomlkit.dumps({key: _laid_out(value) for key, value in keys.items()})
        if tomllib.loads(text) == keys and text.replace("\n", "").replace("\t", "").isprintable():
            return text
    return f"---\n{yaml.safe_dump(keys, sort_keys=False, allow_unicode=False)}---\n"


def _laid_out(value: object) -> object:
    is_long = isinstance(value, str) and "\n" in value
    return tomlkit.string(str(value), multiline=True) if is_long else value


def _keys(definition: Definition, config: Config) -> dict[str, Any]:
    """In the form's order, and without those that say what the default does."""
    stored = definition.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
    notices_by_default = config.approvals_to or definition.route.channel
    agent = definition.agent
    keys = stored | stored["work"] | _of_work(definition, config)
    keys |= {
        "queue": _unless(definition.queue, agent and agent.queue),
        "overlap": stored["overlap"] if definition.events_obey_overlap else None,
        "replay_limit": _unless(definition.replay_limit, DEFAULT_REPLAY_LIMIT),
        "retry_backoff": _unless(stored["retry_backoff"], "5s"),
        "limits": _limits(definition, stored["limits"]) or None,
        "deliver_to": definition.route.channel,
        "approvals_to": _unless(definition.notice_route.channel, notices_by_default),
    }
    if definition.schedule:
        usual_dst = "once" if definition.schedule.cron else "literal"
        keys["schedule"] = {
            k: v for k, v in keys["schedule"].items() if (k, v) != ("dst", usual_dst)
        }
    return {
        key: keys[key]
        for key, field in AutomationForm.model_fields.items()
        if keys.get(key) not in (None, field.default)
    }


def _of_work(definition: Definition, config: Config) -> dict[str, Any]:
    """The keys that a file spells otherwise than the definition does."""
    match work := definition.work:
        case MessageWork():
            return {"message": work.text}
        case RoutineWork():
            return {"routine_version": work.version}
        case WorkflowWork(workflow=pinned):
            return {
                "workflow": pinned.name,
                "workflow_version": None if pinned.hash in pinned.name else pinned.hash,
                "inputs": pinned.inputs,
                "model": work.requested_model,
            }
        case AgentWork() if work.needs_sandbox and work.sandbox in (config.sandbox, None):
            return {
                "model": work.requested_model,
                "sandbox": None if work.sandbox else AS_CONFIGURED,
            }
        case AgentWork():
            return {"model": work.requested_model}
    return {}


def _limits(definition: Definition, stored: dict[str, Any]) -> dict[str, Any]:
    usual = limits_for(definition.work, Limits())
    if isinstance(definition.work, WorkflowWork):  # Its spec decides, and a file may not.
        usual = usual.but(max_output_tokens=definition.limits.max_output_tokens)
    keys = {
        key: value
        for key, value in stored.items()
        if key != "ceiling" and getattr(definition.limits, key) != getattr(usual, key)
    }
    lacks_ceiling = limits_for(definition.work, Limits(**keys)).ceiling != definition.limits.ceiling
    return keys | {"default_caps": False} if lacks_ceiling else keys


def _unless(value: object, default: object) -> object:
    return None if value == default else value
