"""`watchbill init`: a working configuration and a first automation, from what the machine has.

It only looks: no host is started, and no key leaves the machine. It replaces nothing that the
owner wrote.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from dotenv import set_key

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.resolve import resolve_agent
from watchbill.base import git
from watchbill.base.errors import missing_extra
from watchbill.base.files import PRIVATE, create_file, write_file
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets, names_in_file
from watchbill.config import Config, load_config
from watchbill.install import recipes
from watchbill.sandbox import overview

_PROGRAMS = {"claude-code": "claude", "codex": "codex"}
_ABOUT_A_LOGIN = "The vendor's terms apply, and its requests pass through Watchbill."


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
    """The files that it wrote, with `secrets.env` if a key was saved."""
    notes: tuple[str, ...]


def initialise(home: Home, folder: Path, *, save_keys: bool) -> Start:
    home.create()
    models = _models_with_keys(home)
    programs = {host: path for host, name in _PROGRAMS.items() if (path := shutil.which(name))}
    written = [home.config_file] if _configure(home, models, programs) else []

    agent = resolve_agent(load_config(home))
    in_repository = git.is_inside(folder)
    recipe = "commit-digest" if in_repository and not agent.model.embedded else "disk-report"
    first = recipes.write(recipes.RECIPES[recipe], folder, home)
    written += [first.file] if first.is_new else []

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
        automation=first.file,
        written=tuple(written),
        notes=(
            *overview.problems(),
            *_about_keys(home, models, [] if save_keys else unsaved),
            *_offer_logins(home, models, programs),
            *(_about_the_embedded_model(home, models, programs) if agent.model.embedded else ()),
        ),
    )


def _models_with_keys(home: Home) -> dict[str, str]:
    """By the name of each key that is set, a model that it pays for."""
    secrets = Secrets.load(home)
    return {key: model for key, model in _example_models().items() if secrets.get(key)}


def _example_models() -> dict[str, str]:
    names = [
        *(host.example_model for host in HOSTS.values()),
        "openrouter:anthropic/claude-sonnet-5",
    ]
    examples = (resolve_agent(Config(), model=name).model for name in names)
    return {key: str(model) for model in examples if (key := model.api_key_env)}


def _has_dsh() -> bool:
    return find_spec("deepseek_harness") is not None


def _configure(home: Home, models: dict[str, str], programs: dict[str, str]) -> bool:
    """Write config.toml if there is none, or only the one that was written for want of a key."""
    text, file = "\n".join(_settings(models, programs)), home.config_file
    keyless = "\n".join(_settings({}, programs))
    if text != keyless and file.is_file() and file.read_bytes() == keyless.encode():
        write_file(file.resolve(), text)
        return True
    return create_file(file, text, mode=PRIVATE)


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
        yield f"# login = true  # Your subscription in place of a key. {_ABOUT_A_LOGIN}\n"


def _save(home: Home, names: list[str]) -> None:
    secrets = Secrets.load(home)
    home.secrets_file.touch(0o600)
    for name in names:
        set_key(home.secrets_file, name, secrets.get(name) or "")


def _about_keys(home: Home, names: Iterable[str], unsaved: list[str]) -> Iterator[str]:
    if unsaved:
        listed = ", ".join(unsaved)
        yield f"A service won't see your shell's {listed}. To save: watchbill init --save-keys"
    secrets = Secrets.load(home)
    for name in names:
        if os.environ.get(name, "").strip() not in ("", secrets.get(name)):
            yield f"Your shell's {name} is not used: {home.secrets_file} has another, which wins."


def _offer_logins(home: Home, models: dict[str, str], programs: dict[str, str]) -> Iterator[str]:
    """Whether a subscription may pay for unattended work is for its owner to judge."""
    for name, preset in load_config(home).presets.items():
        if name in programs and not preset.login and preset.model not in models.values():
            yield (
                f"{HOSTS[name].title} has no key. To use your subscription, set login = true under "
                f"[presets.{name}] in {home.config_file}. {_ABOUT_A_LOGIN}"
            )


def _about_the_embedded_model(
    home: Home, models: dict[str, str], programs: dict[str, str]
) -> Iterator[str]:
    yield "The embedded model is too small for real work."
    if models:
        line = f'default_model = "{next(iter(models.values()))}"'
        yield f"To use your key, put this at the top of {home.config_file}: {line}"
    else:
        yield f"For a better one, set one of {', '.join(_example_models())} and run this again."
    for name in sorted(programs.keys() & load_config(home).presets.keys()):
        yield f'To have {HOSTS[name].title} do the work, put preset = "{name}" in an automation.'
    if find_spec("xllamacpp") is None:
        yield str(missing_extra("local", "The embedded model"))
