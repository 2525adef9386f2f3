import pytest

from tests.forge.driver import Forge
from tests.support.hosts import account

__all__ = ["account"]


@pytest.fixture
def forge(cli, configure, model, home, workspace):
    return Forge(cli, configure, model, home, workspace)
