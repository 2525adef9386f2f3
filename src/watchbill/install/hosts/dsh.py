"""DeepSeek Harness gets one bundle, of which two parts are switched on in two places.

The guard is named in the patch that every profile shares, and not by the bundle itself: a bundle
that cannot be read is skipped with a warning, which would leave the agent running unguarded. The
presets come with the bundle, in each profile that has presets.
"""

from collections.abc import Iterator
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from watchbill.base.errors import Refused
from watchbill.install.hosts import contents, dsh_patch, programs, steps
from watchbill.install.hosts.contents import NAME, Files, as_json
from watchbill.install.hosts.installation import Installation
from watchbill.install.hosts.steps import Step

NEXT = 'Start `dsh web` again, and choose the preset "Watchbill" or "Watchbill PTC".'

_BRIDGE = ("guard.mjs", "preset.mjs", "tools.mjs", "mcp.mjs")
_GUARD_ROW = "watchbill-guard"
_PRESET_ROW = "watchbill-preset"
_PRESETS: dict[str, dict[str, object]] = {
    _PRESET_ROW: {"base": "standard", "id": NAME, "name": "Watchbill"},
    f"{_PRESET_ROW}-ptc": {"base": "ptc", "id": f"{NAME}-ptc", "name": "Watchbill PTC"},
}
_GUARD_SERVICE = "watchbillGuard"
_WEB = "web"
_WEB_BUNDLE = "@deepseek-ai/dsh-web-app"


def folder(installation: Installation) -> Path:
    """Every profile finds a package here, with no package manager."""
    return installation.settings / "node_modules" / NAME


def files(installation: Installation) -> Files:
    bridge = resources.files("watchbill.install.hosts") / "bridge"
    bundle = {"bundle": {"patch": "./cordis.patch.yml"}}
    rows = _agent_rows(installation)
    shared = {"description": contents.ABOUT, "plugins": rows}
    presets = [
        {"id": row, "name": "./preset.mjs", "config": preset | shared}
        for row, preset in _PRESETS.items()
    ]
    # JSON is YAML.
    return {
        **{name: (bridge / name).read_text("utf-8") for name in _BRIDGE},
        "package.json": as_json({**contents.about(), "private": True, "dsh": bundle}),
        "cordis.patch.yml": as_json([{"insert": presets}]),
        "tools.patch.yml": as_json([{"insert": rows}]),
        **contents.skills(installation),
    }


def connect(installation: Installation, *, changed: bool) -> Iterator[Step]:
    yield from dsh_patch.set_rows(_shared_patch(installation), _guard_rows(installation))
    web = installation.settings / "profiles" / _WEB / "package.json"
    if not web.exists():
        yield Step("have DeepSeek Harness make its web profile", partial(_composed, installation))
    for path in sorted({web, *_manifests(installation)}):
        bundles = _bundles(steps.read_object(path)) if path.exists() else [_WEB_BUNDLE]
        if _WEB_BUNDLE in bundles and NAME not in bundles:
            yield Step(f"add the bundle to {path}", partial(_select, path, wanted=True))


def disconnect(installation: Installation) -> Iterator[Step]:
    for path in _manifests(installation):
        if NAME in _bundles(steps.read_object(path)):
            yield Step(f"take the bundle out of {path}", partial(_select, path, wanted=False))
    yield from dsh_patch.set_rows(_shared_patch(installation), [])


def require_live(installation: Installation) -> None:
    rows = {row.get("id"): row for row in _composed(installation)}
    patch = _shared_patch(installation)
    again = "Run `watchbill install dsh`."
    if _GUARD_ROW not in rows:
        raise Refused("guard-off", f"The guard's rows are gone from {patch}.", again)
    if rows[_GUARD_ROW].get("disabled", "false") != "false":
        raise Refused("guard-off", f"{patch} disables {_GUARD_ROW}.", "Remove that row.")
    if _GUARD_SERVICE not in rows.get("agent-loop", {}).get("inject", ()):
        message = f"{patch} lets an agent start even if the guard fails to load."
        remedy = f"Add {_GUARD_SERVICE} to the `inject` of its row agent-loop."
        raise Refused("guard-off", message, remedy)
    if _PRESET_ROW not in rows:
        raise Refused("preset-missing", "The web profile does not load the bundle.", again)


def _guard_rows(installation: Installation) -> list[object]:
    guard = {
        "id": _GUARD_ROW,
        "name": str(folder(installation) / "guard.mjs"),
        "config": {
            "command": contents.guard_command(installation),
            "timeoutMs": contents.GUARD_SECONDS * 1000,
        },
    }
    return [{"insert": [guard]}, {"id": "agent-loop", "inject": [_GUARD_SERVICE]}]


def _agent_rows(installation: Installation) -> list[object]:
    """What an agent that chooses Watchbill gets."""
    skills = {
        "providerName": NAME,
        "includeDefaultRoots": False,
        "customSkillDirs": [str(folder(installation) / "skills")],
        "watch": False,
    }
    tools = (folder(installation) / "tools.mjs").as_uri()
    return [
        {"id": "watchbill-tools", "name": tools, "config": contents.servers(installation)},
        {"id": "watchbill-skills", "name": "@deepseek-ai/dsh-skill-filesystem", "config": skills},
    ]


def _shared_patch(installation: Installation) -> Path:
    return installation.settings / "cordis.patch.yml"


def _composed(installation: Installation) -> Any:
    """The web profile's rows, with every value as text. Asking makes the profile if need be."""
    printed = programs.run(installation, "--profile", _WEB, "--dump-config")
    try:
        return yaml.load(printed, yaml.BaseLoader) or []
    except yaml.YAMLError as error:
        raise programs.failed(installation, "DeepSeek Harness did not list its rows.") from error


def _manifests(installation: Installation) -> list[Path]:
    return sorted(installation.settings.glob("profiles/*/package.json"))


def _bundles(manifest: dict[str, Any]) -> list[str]:
    bundles: list[str] = manifest.get("dsh", {}).get("profile", {}).get("bundles", [])
    return bundles


def _select(path: Path, *, wanted: bool) -> None:
    manifest = steps.read_object(path)
    bundles = _bundles(manifest)
    bundles[:] = [name for name in bundles if name != NAME] + ([NAME] if wanted else [])
    steps.write(path, as_json(manifest))
