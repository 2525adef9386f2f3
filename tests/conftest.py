"""Fixtures for every test: a private home, a clock, a scripted model and a real database.

With `--postgres URL`, each test that uses a ledger gets a new database on that server in place of
SQLite.
"""

import gc
import os
import shutil
import textwrap
import uuid
from datetime import timedelta
from functools import cache

import pytest
import sqlalchemy as sa
import typer.main

from tests.support.clock import TestClock
from tests.support.commands import InProcess, Processes
from tests.support.no_sandbox import _look_for_a_sandbox, pytest_runtest_makereport
from watchbill import Watchbill
from watchbill.base.home import Home
from watchbill.instance import Instance
from watchbill.ledger import Ledger, sqlite
from watchbill.ledger.migrate import migrate

__all__ = ["_look_for_a_sandbox", "pytest_runtest_makereport"]

LOCK_TIMEOUT = timedelta(seconds=5)


def pytest_addoption(parser):
    parser.addoption("--postgres", metavar="URL", help="run the ledger's tests on this server")
    parser.addoption("--walk-seed", default="0", help="take other walks through the state machines")


def pytest_collection_modifyitems(config, items):
    if config.getoption("postgres"):
        items[:] = [
            item
            for item in items
            if "database" in item.fixturenames and not item.get_closest_marker("sqlite")
        ]


def pytest_collection_finish():
    """Spare the collector the many objects that last for the whole session."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def _build_once():
    """Half of a test's time would go on building the parser and compiling the same SQL again."""
    connect, dialects, compiled = sa.create_engine, {}, {}

    def sharing(*arguments, **options):
        engine = connect(*arguments, **options)
        if engine.name == "sqlite":  # Compiled statements are kept by dialect object.
            engine.dialect = dialects.setdefault(engine.name, engine.dialect)
            engine.update_execution_options(compiled_cache=compiled)
        return engine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sa, "create_engine", sharing)
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(request, monkeypatch):
    """No test cuts the power. Those of the SQLite file itself keep its real settings."""
    if not request.node.get_closest_marker("sqlite"):
        monkeypatch.setattr(sqlite, "_SETTINGS", (*sqlite._SETTINGS, "synchronous = OFF"))


@pytest.fixture(autouse=True)
def _private_environment(monkeypatch, tmp_path):
    """No test sees the developer's own home, model or keys."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name in ("WATCHBILL_MODEL", "WATCHBILL_RUN"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WATCHBILL_HOME", str(tmp_path / "home"))


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    return home


@pytest.fixture
def clock():
    return TestClock()


@pytest.fixture
def model():
    from tests.support.model_server import ModelServer

    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def _databases(request, tmp_path_factory):
    server = request.config.getoption("postgres")
    databases = PostgresDatabases(server) if server else SqliteDatabases(tmp_path_factory)
    ledger = Ledger(databases.template, lock_timeout=LOCK_TIMEOUT)
    migrate(ledger)
    ledger.close()
    yield databases
    databases.drop(databases.template)


@pytest.fixture
def database(_databases, home):
    """Where this test's ledger is, already migrated: the home's file, or a PostgreSQL URL."""
    where = _databases.copy(home)
    yield where
    _databases.drop(where)


@pytest.fixture
def empty_database(_databases, database, tmp_path):
    where = _databases.empty(tmp_path)
    yield where
    _databases.drop(where)


@pytest.fixture
def ledger(database, clock):
    ledger = Ledger(database, lock_timeout=LOCK_TIMEOUT, clock=clock)
    yield ledger
    ledger.close()


@pytest.fixture
def configure(home, database):
    """Write config.toml. Each call replaces the text of the last."""

    def write(text=""):
        location = f'database = "{database}"\n' if isinstance(database, str) else ""
        draft = home.path / "config.draft"
        nothing = "#\n" if home.config_file.exists() else ""  # An emptied file counts as broken.
        draft.write_text(location + (textwrap.dedent(text) or nothing))
        draft.replace(home.config_file)

    write()
    return write


@pytest.fixture
def instance(home, configure, clock):
    instance = Instance.open(home.path, clock)
    yield instance
    instance.close()


@pytest.fixture
def wb(home, configure, clock):
    """The public class, on the test's clock."""
    with Watchbill(home.path, clock=clock) as watchbill:
        yield watchbill


@pytest.fixture
def cli(configure, capsys):
    """The command, in this process and on the real clock."""
    return InProcess(capsys)


@pytest.fixture
def processes(request, configure, tmp_path):
    forks = any(map(request.node.get_closest_marker, ("slow", "fleet")))
    started = Processes(tmp_path, forks=forks)
    yield started
    started.close()


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty folder beside the home, which is also the current one."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


class SqliteDatabases:
    def __init__(self, tmp_path_factory):
        self.template = self.empty(tmp_path_factory.mktemp("template"))

    def empty(self, folder):
        return folder / "ledger.db"

    def copy(self, home):
        return shutil.copy(self.template, home.ledger_file)

    def drop(self, where):
        where.unlink(missing_ok=True)


class PostgresDatabases:
    def __init__(self, server):
        self._server = sa.make_url(server)
        self.template = self.empty()

    def empty(self, folder=None):
        return self._create("template0")

    def copy(self, home):
        return self._create(sa.make_url(self.template).database)

    def drop(self, where):
        self._administer(f"DROP DATABASE {sa.make_url(where).database} WITH (FORCE)")

    def _create(self, template):
        name = f"watchbill_{uuid.uuid4().hex}"
        self._administer(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self._server.set(database=name).render_as_string(hide_password=False)

    def _administer(self, statement):
        url = self._server.set(drivername="postgresql+psycopg")
        engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql(statement)
