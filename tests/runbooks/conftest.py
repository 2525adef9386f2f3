from contextlib import closing

import pytest

from tests.runbooks.driven import Driven
from tests.runbooks.project import Project
from tests.support.automations import provider
from tests.support.hosts import account, host
from watchbill.instance import Instance

__all__ = ["account", "host"]


@pytest.fixture
def project(instance, tmp_path):
    return Project(instance, tmp_path / "project")


@pytest.fixture
def settings(configure, model):
    """Write a config.toml whose default model is the scripted one."""

    def write(more="", key_env=None):
        configure(f'default_model = "lab:m"\n{provider(model, key_env)}{more}')

    write()
    return write


@pytest.fixture
def driven(settings, home, cli, tmp_path, monkeypatch):
    with closing(Instance.open(home.path)) as instance:
        found = Driven(instance, tmp_path / "project", cli)
        monkeypatch.chdir(found.path)
        yield found
