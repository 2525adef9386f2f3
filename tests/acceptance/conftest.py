"""Real processes, real signals and the real clock. Only the model is scripted."""

import pytest

from tests.support.automations import provider, write_toml
from tests.support.gitea import gitea  # noqa: F401
from watchbill import Watchbill

SHORT_LEASES = '[scheduler]\nduty_lease = "3s"\ntask_lease = "3s"\n'


@pytest.fixture
def settings(model, configure):
    def write(more=""):
        configure(provider(model) + SHORT_LEASES + more)

    write()
    return write


@pytest.fixture
def owner(home, settings, workspace):
    with Watchbill(home.path) as watchbill:
        yield watchbill


@pytest.fixture
def job_file(workspace, settings):
    return lambda automation: write_toml(workspace / "job.toml", automation)
