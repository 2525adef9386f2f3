import pytest

from tests.hooks.hosts import Conversation
from tests.runbooks.project import Project


@pytest.fixture
def project(instance, tmp_path):
    return Project(instance, tmp_path / "project")


@pytest.fixture
def chat(project, home):
    return Conversation(home, project.path)
