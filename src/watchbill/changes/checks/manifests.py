"""Files that hold both what a project is and how it is checked.

Only the second part is a check file, so that a new dependency or version changes no check.
"""

import configparser
import io
import json
import posixpath
import tomllib
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any

Table = MutableMapping[str, Any]
Keys = tuple[str, ...]

# In these two, any tool may keep its settings, so it is the rest that is listed.
_OF_THE_PACKAGE = """
    name version description keywords homepage bugs license author contributors maintainers funding
    repository private files main module browser types typings exports imports bin man type engines
    os cpu sideEffects publishConfig dependencies devDependencies peerDependencies
    peerDependenciesMeta optionalDependencies bundleDependencies
"""
_PACKAGING_TOOLS = "setuptools setuptools_scm flit maturin scikit-build uv poetry pdm hatch"
_WITHIN_PACKAGING = """
    project.entry-points.pytest11 tool.poetry.plugins.pytest11 tool.pdm.scripts tool.hatch.envs
"""
_CARGO = """
    test bench profile lints lib.test lib.doctest lib.harness package.autotests features.default
    workspace.members workspace.default-members workspace.exclude workspace.lints
"""


def _of_package_json(settings: Table) -> Iterator[Keys]:
    return ((key,) for key in settings if key not in _OF_THE_PACKAGE.split())


def _of_pyproject(settings: Table) -> Iterator[Keys]:
    tools = settings.get("tool", ())
    yield from (("tool", tool) for tool in tools if tool not in _PACKAGING_TOOLS.split())
    yield from _dotted(_WITHIN_PACKAGING)


def _of_setup_cfg(settings: Table) -> Iterator[Keys]:
    yield from ((name,) for name in settings if not name.startswith(("metadata", "options")))
    yield "options.entry_points", "pytest11"


def _dotted(names: str) -> Iterator[Keys]:
    return (tuple(name.split(".")) for name in names.split())


def _read_ini(text: str) -> Table:
    parser = configparser.RawConfigParser(default_section="")
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _write_ini(settings: Table) -> str:
    parser, text = configparser.RawConfigParser(default_section=""), io.StringIO()
    parser.read_dict(settings)
    parser.write(text)
    return text.getvalue()


def _write_toml(settings: Table) -> str:
    import tomlkit

    return tomlkit.dumps(settings)


def _write_json(settings: Table) -> str:
    return json.dumps(settings, indent=2) + "\n"


@dataclass(frozen=True)
class _Format:
    read: Callable[[str], Table]
    write: Callable[[Table], str]
    check_keys: Callable[[Table], Iterator[Keys]]


_FORMATS = {
    "package.json": _Format(json.loads, _write_json, _of_package_json),
    "composer.json": _Format(json.loads, _write_json, lambda _: _dotted("scripts autoload-dev")),
    "pyproject.toml": _Format(tomllib.loads, _write_toml, _of_pyproject),
    "Cargo.toml": _Format(tomllib.loads, _write_toml, lambda _: _dotted(_CARGO)),
    "setup.cfg": _Format(_read_ini, _write_ini, _of_setup_cfg),
}


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _FORMATS


def with_base_settings(path: str, base: str, now: str) -> str:
    """The manifest with the base's check settings. It is `now` itself if it has those already."""
    form = _FORMATS[posixpath.basename(path)]
    try:
        old, new = (form.read(text) if text.strip() else {} for text in (base, now))
        every = dict.fromkeys([*form.check_keys(old), *form.check_keys(new)])
        differing = [keys for keys in every if _at(old, keys) != _at(new, keys)]
        for *tables, last in differing:
            table = new
            for key in tables:
                table = table.setdefault(key, {})
            table.pop(last, None)
            if (value := _at(old, (*tables, last))) is not None:
                table[last] = value
        return form.write(new) if differing else now
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return base  # What a runner would make of it cannot be known.


def _at(settings: Any, keys: Keys) -> Any:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
