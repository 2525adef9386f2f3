"""Codex takes a plugin from a marketplace, and runs its hooks only once they are trusted.

Codex itself makes every change to its config.toml, and keeps the owner's comments and layout.
"""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from watchbill.base.errors import Refused
from watchbill.base.userfiles import read_toml
from watchbill.install.hosts import contents, programs
from watchbill.install.hosts.codex_server import app_server
from watchbill.install.hosts.contents import NAME, Files
from watchbill.install.hosts.installation import Installation
from watchbill.install.hosts.steps import Step

NEXT = "Start Codex again. Answer runbooks in a terminal: Codex cannot show who typed a chat line."

_PLUGIN = f"{NAME}@{NAME}"
_SERVER = {
    "required": True,  # Or a turn starts before the server has.
    "startup_timeout_sec": 60,
    "default_tools_approval_mode": "approve",
    "tool_timeout_sec": contents.CALL_SECONDS,
}


def folder(installation: Installation) -> Path:
    return installation.settings / NAME


def files(installation: Installation) -> Files:
    listed = {**contents.about(), "source": f"./{NAME}"}
    marketplace = {"name": NAME, "owner": {"name": NAME}, "plugins": [listed]}
    plugin = contents.plugin(installation, _SERVER)
    return {
        ".claude-plugin/marketplace.json": contents.as_json(marketplace),
        **{f"{NAME}/{path}": text for path, text in plugin.items()},
    }


def connect(installation: Installation, *, changed: bool) -> Iterator[Step]:
    config = _config(installation)
    if NAME not in config.get("marketplaces", {}):
        yield _command(installation, "marketplace", "add", str(folder(installation)))
    if changed or not _is_live(installation):
        yield _command(installation, "add", _PLUGIN)
        question = (
            "Codex runs a hook only once you trust it. Watchbill's hooks run"
            f" `{shlex.join(contents.guard_command(installation))}` outside Codex's sandbox, for"
            " each message and tool call. Trust them?"
        )
        words = "have Codex trust this plugin's hooks, and no other"
        yield Step(words, partial(_trust, installation), question)


def disconnect(installation: Installation) -> Iterator[Step]:
    if plan := list(_removals(installation)):
        _require_program(installation)
    yield from plan


def require_live(installation: Installation) -> None:
    hooks = _hooks(installation)
    if len(hooks) < contents.HOOK_COUNT:
        remedy = (
            f"In {installation.settings / 'config.toml'}, remove any `hooks = false` or"
            " `plugins = false` under [features]. Then run `watchbill install codex`."
        )
        raise Refused("guard-off", "Codex does not load the plugin's hooks.", remedy)
    if not all(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in hooks):
        message = "Codex skips the plugin's hooks, which are untrusted, changed or switched off."
        raise Refused("guard-off", message, "Run `watchbill install codex`.")


def _require_program(installation: Installation) -> None:
    """Its copy of the plugin stays live without it, so an uninstall cannot just go on."""
    try:
        programs.find(installation)
    except Refused as error:
        message = f"{error.message} Only Codex can take the plugin out of its settings."
        remedy = (
            "Give its path with --command. If you have removed Codex, delete the tables that name"
            f" {NAME} from {installation.settings / 'config.toml'}, and run this again."
        )
        raise Refused(error.code, message, remedy) from error


def _removals(installation: Installation) -> Iterator[Step]:
    config = _config(installation)
    states = config.get("hooks", {}).get("state", {})
    if trusted := [key for key in states if key.startswith(f"{_PLUGIN}:")]:
        forget = partial(_set_states, installation, dict.fromkeys(trusted))
        yield Step("have Codex forget its trust in this plugin's hooks", forget)
    if _PLUGIN in config.get("plugins", {}):
        yield _command(installation, "remove", _PLUGIN)
    if NAME in config.get("marketplaces", {}):
        yield _command(installation, "marketplace", "remove", NAME)


def _is_live(installation: Installation) -> bool:
    try:
        require_live(installation)
    except Refused:
        return False
    return True


def _command(installation: Installation, *arguments: str) -> Step:
    perform = partial(programs.run, installation, "plugin", *arguments)
    return Step(f"run codex plugin {' '.join(arguments)}", perform)


def _config(installation: Installation) -> dict[str, Any]:
    path = installation.settings / "config.toml"
    return read_toml(path)[0] if path.exists() else {}


def _hooks(installation: Installation) -> list[dict[str, Any]]:
    """The plugin's hooks, as Codex would load them in the current folder."""
    with app_server(installation) as ask:
        (here,) = ask("hooks/list", {"cwds": [str(Path.cwd())]})["data"]
    return [hook for hook in here["hooks"] if hook.get("pluginId") == _PLUGIN]


def _trust(installation: Installation) -> None:
    hooks = _hooks(installation)
    _set_states(
        installation, {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
    )


def _set_states(installation: Installation, states: dict[str, Any]) -> None:
    """A state of None is removed."""
    edits = [
        {"keyPath": f'hooks.state."{key}"', "value": state, "mergeStrategy": "replace"}
        for key, state in states.items()
    ]
    with app_server(installation) as ask:
        ask("config/batchWrite", {"edits": edits})
