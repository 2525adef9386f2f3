import pytest

from tests.runbooks.project import Project


@pytest.fixture
def project(station, tmp_path):
    return Project(station, tmp_path / "project")
