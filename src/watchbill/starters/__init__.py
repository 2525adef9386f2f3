"""`watchbill init`: a working configuration and a first automation, from what the machine has.

It only looks: no host is started, and no key leaves the machine. It replaces no file.
"""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from dotenv import set_key

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.resolve import resolve_agent
from watchbill.config import Config, load_config
from watchbill.errors import missing_extra
from watchbill.home import Home
from watchbill.secrets import Secrets, names_in_file

_PROGRAMS = {"claude-code": "claude", "codex": "codex"}


@dataclass(frozen=True)
class Start:
    keys: tuple[str, ...]
    """The names of the providers' keys that are set."""
    hosts: tuple[str, ...]
    model: str
    runner: str
    config: Path
    automation: Path
    written: tuple[Path, ...]
    """Those of the files that were not there before, and `secrets.env` if a key was saved."""
    notes: tuple[str, ...]


def initialise(home: Home, folder: Path, *, save_keys: bool) -> Start:
    home.create()
    models = _models_with_keys(home)
    programs = {host: path for host, name in _PROGRAMS.items() if (path := shutil.which(name))}
    written = []
    if _create(home.config_file, "\n".join(_settings(models, programs)), mode=0o600):
        written.append(home.config_file)

    agent = resolve_agent(load_config(home))
    in_repository = any((each / ".git").exists() for each in (folder, *folder.parents))
    name = (
        "commit-digest.toml" if in_repository and not agent.model.embedded else "disk-report.toml"
    )
    if _create(folder / name, (files(__name__) / name).read_text(encoding="utf-8"), mode=0o666):
        written.append(folder / name)

    unsaved = sorted(models.keys() - names_in_file(home))
    if save_keys and unsaved:
        _save(home, unsaved)
        written.append(home.secrets_file)
    return Start(
        keys=tuple(models),
        hosts=(*(["dsh"] if _has_dsh() else []), *programs),
        model=str(agent.model),
        runner=agent.runner,
        config=home.config_file,
        automation=folder / name,
        written=tuple(written),
        notes=tuple(_notes([] if save_keys else unsaved, embedded=agent.model.embedded)),
    )


def _models_with_keys(home: Home) -> dict[str, str]:
    """By the name of each key that is set, a model that it pays for."""
    secrets = Secrets.load(home)
    examples = (resolve_agent(Config(), model=host.example_model).model for host in HOSTS.values())
    return {
        key: str(model) for model in examples if (key := model.api_key_env) and secrets.get(key)
    }


def _has_dsh() -> bool:
    return find_spec("deepseek_harness") is not None


def _settings(models: dict[str, str], programs: dict[str, str]) -> Iterator[str]:
    yield "# Watchbill's settings. Every key is optional.\n"
    if models:
        yield f'default_model = "{next(iter(models.values()))}"\n'
    else:
        yield f'# default_model = "{HOSTS["dsh"].example_model}"  # or "ollama:qwen3:8b"\n'
    if _has_dsh():
        yield '[presets.dsh]\nrunner = "dsh"\n'
    for name, program in programs.items():
        model = HOSTS[name].example_model
        yield f'[presets.{name}]\nrunner = "{name}"\nmodel = "{model}"'
        yield f"command = {json.dumps(program, ensure_ascii=False)}"
        yield "" if model in models.values() else "login = true  # Your subscription; no key.\n"


def _create(file: Path, text: str, mode: int) -> bool:
    try:
        file.touch(mode, exist_ok=False)
    except FileExistsError:
        return False
    file.write_text(text, encoding="utf-8")
    return True


def _save(home: Home, names: list[str]) -> None:
    secrets = Secrets.load(home)
    home.secrets_file.touch(0o600)
    for name in names:
        set_key(home.secrets_file, name, secrets.get(name) or "")


def _notes(unsaved: list[str], *, embedded: bool) -> Iterator[str]:
    if unsaved:
        names = ", ".join(unsaved)
        yield f"A service won't see your shell's {names}. To save: watchbill init --save-keys"
    if embedded:
        yield "The embedded model is too small for real work. Set default_model to a better one."
        if find_spec("xllamacpp") is None:
            yield str(missing_extra("local", "The embedded model"))
