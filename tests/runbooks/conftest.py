from contextlib import closing

import pytest

from tests.runbooks.driven import Driven
from tests.runbooks.project import Project
from tests.support.automations import provider
from tests.support.hosts import account, host
from watchbill.instance import Station

__all__ = ["account", "host"]


@pytest.fixture
def project(station, tmp_path):
    return Project(station, tmp_path / "project")


@pytest.fixture
def settings(configure, model):
    """Write a config.toml whose default model is the scripted one."""

    def write(more="", key_env=None):
        configure(f'default_model = "lab:m"\n{provider(model, key_env)}{more}')

    write()
    return write


@pytest.fixture
def driven(settings, home, cli, tmp_path, monkeypatch):
    with closing(Station.open(home.path)) as station:
        found = Driven(station, tmp_path / "project", cli)
        monkeypatch.chdir(found.path)
        yield found
