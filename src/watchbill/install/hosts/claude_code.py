"""Claude Code loads a plugin that lies among the owner's skills, so no setting has to change."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from watchbill.base.errors import Refused
from watchbill.install.hosts import contents, programs, steps
from watchbill.install.hosts.contents import NAME, Files
from watchbill.install.hosts.installation import Installation
from watchbill.install.hosts.steps import Step

NEXT = "Start Claude Code again. It asks before it first uses each tool."

_PLUGIN = f"{NAME}@skills-dir"
_MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


def folder(installation: Installation) -> Path:
    return installation.settings / "skills" / NAME


def files(installation: Installation) -> Files:
    return contents.plugin(installation, {"timeout": contents.CALL_SECONDS * 1000})


def connect(installation: Installation, *, changed: bool) -> Iterator[Step]:
    yield from ()


def disconnect(installation: Installation) -> Iterator[Step]:
    yield from ()


def require_live(installation: Installation) -> None:
    _require_loaded(installation)
    _require_hooks_allowed(installation)


def _require_loaded(installation: Installation) -> None:
    printed = programs.run(installation, "plugin", "list", "--json")
    try:
        listed = {plugin["id"]: plugin for plugin in json.loads(printed)}
    except (ValueError, LookupError, TypeError) as error:
        raise programs.failed(installation, "Claude Code did not list its plugins.") from error
    if _PLUGIN not in listed:
        raise programs.failed(installation, "Claude Code does not see the plugin.")
    if not listed[_PLUGIN].get("enabled"):
        remedy = f"Run: claude plugin enable {_PLUGIN}"
        raise Refused("guard-off", "The plugin is disabled.", remedy)
    if errors := listed[_PLUGIN].get("errors"):
        raise programs.failed(installation, f"The plugin did not load: {errors}")


def _require_hooks_allowed(installation: Installation) -> None:
    """Claude Code lists a plugin as enabled even where a setting silences its hooks."""
    project = Path.cwd() / ".claude"
    managed = [
        *sorted(_MANAGED.glob("managed-settings.d/*.json"), reverse=True),
        _MANAGED / "managed-settings.json",
    ]
    others = [project / "settings.local.json", project / "settings.json"]
    strongest_first = [*managed, *others, installation.settings / "settings.json"]
    for key, paths in (("allowManagedHooksOnly", managed), ("disableAllHooks", strongest_first)):
        deciding = next((path for path in paths if key in steps.read_object(path)), None)
        if deciding and steps.read_object(deciding)[key]:
            message = f"{key} is set in {deciding}, so no hook of a plugin runs."
            raise Refused("guard-off", message, "Remove that setting.")
