import pytest

from tests.install.hosts.seats import SEATS
from tests.runbooks.project import Project
from tests.support.hosts import account, host

__all__ = ["account", "host"]


@pytest.fixture
def clock():
    """The guard and the tools are other processes, so all share the real clock."""
    return


@pytest.fixture
def project(instance, tmp_path, monkeypatch):
    project = Project(instance, tmp_path / "project")
    monkeypatch.chdir(project.path)
    return project


@pytest.fixture
def seat(host, account, project, model, cli, monkeypatch):
    """A pinned host, with settings of the owner's own that lead it to the scripted model."""
    seat = SEATS[host.runner](host, account, model, cli)
    for name, value in seat.environment().items():
        monkeypatch.setenv(name, value)
    return seat
