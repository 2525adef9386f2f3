"""A private Gitea on loopback, from .ci/install-gitea. A conftest imports the fixture.

project = gitea.create("name")        # an empty private repository
git(folder, "remote", "add", "origin", project.url)
project.api("POST", "hooks", ...)     # below /api/v1/repos/OWNER/NAME
"""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest

from tests.support.commands import PATIENCE, wait_until

PROGRAM = Path(__file__).parents[2] / ".gitea/bin/gitea"
USER, PASSWORD = "tester", "password-of-the-tester"

_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[webhook]
ALLOWED_HOST_LIST = loopback
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


@dataclass(frozen=True)
class Project:
    server: "Gitea"
    name: str

    @property
    def url(self):
        """For git, with no login in it."""
        return f"{self.server.url}/{USER}/{self.name}.git"

    @property
    def url_with_login(self):
        return self.url.replace("://", f"://{USER}:{PASSWORD}@")

    def api(self, method, path, /, **values):
        return self.server.api(method, f"repos/{USER}/{self.name}/{path}".rstrip("/"), **values)


class Gitea:
    def __init__(self):
        assert PROGRAM.exists(), "Run .ci/install-gitea first."
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._folder = Path(tempfile.mkdtemp(prefix="watchbill-gitea-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._process = None

    def start(self):
        folder, user = self._folder, self._user or Path.home().owner()
        shutil.copy(PROGRAM, folder)  # That user may not be able to reach the clone.
        (folder / "app.ini").write_text(_SETTINGS.format(user=user, folder=folder, port=self._port))
        if self._user:
            for path in (folder, folder / "app.ini"):
                shutil.chown(path, self._user)
        command = [folder / "gitea", "--config", folder / "app.ini"]
        env = {"HOME": str(folder), "PATH": os.defpath, "USER": user}
        place = {"cwd": folder, "env": env, "user": self._user}
        with (folder / "output").open("w") as log:
            self._process = subprocess.Popen([*command, "web"], stdout=log, stderr=log, **place)
        wait_until(self._answers, (folder / "output").read_text)
        account = ["--username", USER, "--password", PASSWORD, "--email", "tester@example.com"]
        creating = ["admin", "user", "create", "--must-change-password=false", *account]
        subprocess.run([*command, *creating], check=True, capture_output=True, **place)
        self.token = self.api("POST", f"users/{USER}/tokens", name="tests", scopes=["all"])["sha1"]

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait(PATIENCE)
        shutil.rmtree(self._folder, ignore_errors=True)

    def create(self, name):
        self.api("POST", "user/repos", name=name, private=True, default_branch="main")
        return Project(self, name)

    def api(self, method, path, /, **values):
        sent = {"params" if method == "GET" else "json": values}
        url, login = f"{self.url}/api/v1/{path}", (USER, PASSWORD)
        reply = httpx2.request(method, url, auth=login, trust_env=False, timeout=PATIENCE, **sent)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "output").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False


@pytest.fixture(scope="session")
def gitea():
    server = Gitea()
    try:
        server.start()
        yield server
    finally:
        server.stop()
