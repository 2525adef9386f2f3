"""A PostgreSQL ledger on a bad day, and behind a pooler."""

import threading
from contextlib import closing

import pytest

from tests.conftest import PostgresDatabases
from tests.fleet.servers import PgBouncer, PostgresCluster
from tests.hooks.hosts import Conversation
from tests.runbooks.project import Project
from tests.support.automations import agent, message, outcomes, provider
from tests.support.commands import PATIENCE, InProcess, Processes, wait_until
from tests.support.model_server import call, hold, say
from watchbill import Watchbill
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable

pytestmark = pytest.mark.fleet


@pytest.fixture(scope="module")
def cluster():
    with PostgresCluster() as cluster:
        yield cluster


@pytest.fixture
def new_database(cluster):
    return PostgresDatabases(cluster.url).empty


@pytest.fixture
def cli(capsys, workspace):
    return InProcess(capsys)


def use(home, url, more=""):
    home.config_file.write_text(f'database = "{url}"\n{more}')


def test_everything_works_through_pgbouncer(cluster, new_database, home, cli, clock, tmp_path):
    with PgBouncer(cluster) as pooler:
        url = new_database().replace(f":{cluster.port}/", f":{pooler.port}/")
        use(home, url, "[scheduler]\nduty_lease = '3s'")
        with Watchbill(home.path, clock=clock) as wb, closing(Instance.open(home.path)) as other:
            timing_out = pytest.raises(LedgerUnavailable, match="lock timeout")
            with wb._ledger.write(), timing_out, other.ledger.write():
                pass
            wb.apply(*(message(f"job-{number}") for number in range(3)))
            for _ in range(7):  # Often enough for the driver to want to prepare its statements.
                wb.drain()
                clock.advance("1h")
            assert outcomes(wb) == ["succeeded"] * 21

            project = Project(other, tmp_path / "project")
            project.begin()
            conversation = Conversation(home, project.path)
            assert not conversation.shell()
            decision = project.pause().decision
            assert f"RUNBOOK RESUME {decision}" in conversation.shell()
        cli("backup", tmp_path / "backup.db")


def test_a_tool_call_waits_for_a_restart(cluster, new_database, home, model, workspace, caplog):
    use(home, new_database(), provider(model))
    model.script(hold(call(("write_file", {"path": "note.txt", "content": "x"}))), say("Done."))
    with Watchbill(home.path) as wb:
        job = agent(tools=["write_file"])
        running = threading.Thread(target=wb.run, args=[job], daemon=True)
        running.start()
        model.wait_for_requests(1)

        cluster.crash()
        try:
            model.release()
            running.join(4)
            assert "Trying again" in caplog.text
            assert not (workspace / "note.txt").exists()
        finally:
            cluster.start()

        running.join(PATIENCE)
        assert outcomes(wb) == ["succeeded"]
        assert [each.action for each in wb.audit()].count("call") == 1


def test_a_home_that_loses_its_database_is_not_a_new_home(new_database, home, cli, tmp_path):
    use(home, new_database())
    with Watchbill(home.path) as wb:
        wb.run(message())

    home.config_file.write_text("[scheduler]\n")
    assert cli.json("pending", code=2)["error"]["code"] == "database-missing"
    assert len(cli.json("history")) == 1
    cli("backup", tmp_path / "backup.db")

    use(home, new_database())
    assert cli.json("list", code=1)["error"]["code"] == "ledger-missing"
    assert not home.ledger_file.exists()

    address = home.config_file.read_text()
    cli("restore", tmp_path / "backup.db")
    assert home.config_file.read_text() == address
    assert len(cli.json("history")) == 1


def test_a_backup_restores_in_place_and_elsewhere_into_sqlite(
    new_database, home, cli, tmp_path, monkeypatch
):
    use(home, new_database(), "[scheduler]\nmax_catch_up = 7\n")
    with Watchbill(home.path) as wb:
        wb.run(message("before"))
        backup = wb.backup(tmp_path / "backup.db")
        wb.run(message("after"))

    def ran():
        return [run["automation_id"] for run in cli.json("history")]

    kept = cli.json("restore", backup)["replaced"]
    assert ran() == ["before"]

    monkeypatch.setenv("WATCHBILL_HOME", str(tmp_path / "trial"))
    assert "in SQLite now" in cli("restore", backup).out
    assert "max_catch_up" in (tmp_path / "trial/config.toml").read_text()
    cli("restore", kept)
    assert ran() == ["after", "before"]

    with Watchbill(home.path) as wb:
        assert len(wb.history()) == 1
        wb.unhalt()
        assert wb.run(message("later")).status == "succeeded"


def test_a_daemon_stops_when_commands_use_another_database(new_database, home, cli, tmp_path):
    with closing(Processes(tmp_path)) as processes:
        daemon = processes.serve()
        wait_until(home.automatic_backups)

        use(home, new_database())
        cli("halt")

        assert "Error [ledger-lost]" in daemon.finish().err
