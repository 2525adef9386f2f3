import pytest

from tests.forge.driver import Forge
from tests.forge.dsh_owner import new_owner
from tests.support.hosts import account

__all__ = ["account", "new_owner"]


@pytest.fixture
def forge(cli, configure, model, home, workspace):
    return Forge(cli, configure, model, home, workspace)
