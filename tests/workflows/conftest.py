import pytest

from tests.workflows.scripted import Desk


@pytest.fixture
def desk(home, model, tmp_path):
    return Desk(home, model, tmp_path / "work")
