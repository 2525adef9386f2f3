import pytest

from tests.learning.owner import owner
from tests.support.receiver import Receiver

__all__ = ["owner"]


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening
