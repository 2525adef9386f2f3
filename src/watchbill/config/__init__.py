"""The owner's `config.toml`. Every key has a default, so the file is optional."""

import os

from watchbill.config.agents import Preset, Provider
from watchbill.home import Home
from watchbill.records import Form, Name
from watchbill.userfiles import Source, read_toml


class Config(Form):
    default_model: str | None = None
    providers: dict[Name, Provider] = {}
    presets: dict[Name, Preset] = {}


def load_config(home: Home) -> Config:
    path = home.config_file
    data, source = read_toml(path) if path.exists() else ({}, Source(str(path)))
    config = source.validate(Config, data)
    if model := os.environ.get("WATCHBILL_MODEL", "").strip():
        return config.model_copy(update={"default_model": model})
    return config
