import pytest

from tests.support.automations import ByHand, Held, provider
from tests.support.hosts import account, host  # noqa: F401


@pytest.fixture(autouse=True)
def _in_a_workspace(workspace):
    """A dict's workspace is the current folder."""


@pytest.fixture
def daemon(wb):
    return ByHand(wb)


@pytest.fixture
def held(wb):
    work = Held(wb)
    yield work
    work.release()


@pytest.fixture
def lab(model, configure):
    """The scripted model, configured as the provider `lab`."""
    configure(provider(model))
    return model
