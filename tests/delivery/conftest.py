import pytest

from tests.delivery.office import Office
from tests.support.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def office(instance, configure, receiver):
    """A home with two channels to the one receiver: the webhook `ops`, and `chat` by Apprise."""
    office = Office(instance, configure, receiver)
    yield office
    receiver.release()
    office.courier.stop()
