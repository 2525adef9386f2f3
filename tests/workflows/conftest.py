import pytest

from tests.workflows.scripted import ScriptedWorkflows


@pytest.fixture
def scripted(home, model, tmp_path):
    return ScriptedWorkflows(home, model, tmp_path / "work")
