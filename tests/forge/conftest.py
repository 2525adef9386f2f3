import pytest

from tests.forge.smithy import Smithy
from tests.support.hosts import account

__all__ = ["account"]


@pytest.fixture
def smithy(cli, configure, model, home, workspace):
    return Smithy(cli, configure, model, home, workspace)
