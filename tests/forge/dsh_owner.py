"""A new DSH, to which a package of the action-items template is given."""

import json
import os
import shutil

import pytest

from tests.install.hosts.seats import Dsh
from tests.support.hosts import DSH, FOLDER
from tests.support.model_server import ModelServer, call
from watchbill.base.files import write_files
from watchbill.forge.bundle import package_name

ANSWER = "structured_output"
NAME = package_name("action-items")


class Owner(Dsh):
    """Someone with DSH and a model, and with no Python or Watchbill on their PATH."""

    def __init__(self, account, model, monkeypatch):
        super().__init__(DSH, account, model, None)
        for name in ("node", "sh", "bwrap", "true", "dirname", "sed", "uname"):
            (self._bin / name).symlink_to(shutil.which(name))
        path = f"{self._bin}{os.pathsep}{FOLDER / 'pnpm/node_modules/.bin'}"
        for name, value in (self.environment() | {"PATH": path}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("WATCHBILL_HOME")
        self.runs = self.folder / "workflows/action-items/runs"

    def is_helper(self, request):
        return ANSWER in request.tool_names

    def add(self, profile, tarball):
        done = self.run("plugin", "--profile", profile, "add", tarball)
        assert done.returncode == 0, done

    def lay_in(self, package, *rows):
        """As `add` does, for every profile and without pnpm."""
        write_files(self.folder / "node_modules" / NAME, package)
        rows = [*json.loads(package["cordis.patch.yml"]), *rows]
        with self.settings_file.open("a") as patch:
            patch.writelines(f"- {json.dumps(row)}\n" for row in rows)

    @property
    def records(self):
        found = [json.loads(each.read_text()) for each in self.runs.glob("*/run.json")]
        return sorted(found, key=lambda record: record["started_at"])

    @property
    def result(self):
        return json.loads(self.requests[-1].tool_results[-1])

    @property
    def subagents(self):
        return list(filter(self.is_helper, self.requests))


@pytest.fixture
def new_owner(account, monkeypatch):
    with ModelServer() as model:
        yield lambda: Owner(account, model, monkeypatch)


def use(inputs):
    return call(("action_items", inputs))
