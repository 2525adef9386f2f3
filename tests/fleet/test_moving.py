"""`watchbill move-ledger`, into a private PostgreSQL."""

import uuid
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from tests.conftest import LOCK_TIMEOUT, PostgresDatabases
from tests.hooks.hosts import Conversation
from tests.runbooks.project import Project
from tests.support.automations import ByHand, message, outcomes
from watchbill import Watchbill
from watchbill.ledger import Ledger, LedgerUnavailable, duty

pytestmark = [pytest.mark.fleet, pytest.mark.sqlite]


@pytest.fixture
def url(postgres):
    return PostgresDatabases(postgres.url).template


def every_row(where):
    with closing(Ledger(where, lock_timeout=LOCK_TIMEOUT)) as ledger, ledger.read() as tx:
        schema = sa.MetaData()
        schema.reflect(tx.connection)
        return {name: set(map(tuple, tx.rows(t.select()))) for name, t in schema.tables.items()}


def test_every_row_moves_and_work_goes_on_from_there(wb, cli, url, home, workspace, clock):
    home.config_file.write_text("# Mine.\n[scheduler]\nmax_catch_up = 1000\n")
    wb.apply(*(message(f"job-{n}", message="你好 'quoted' %s \\") for n in range(70)))
    wb.drain()
    wb.verdict(wb.history()[0].run_id, "achieved")
    before = every_row(home.ledger_file)

    moved = cli.json("move-ledger", url)

    after = every_row(url)
    assert moved["rows"] == {name: len(rows) for name, rows in before.items()}
    assert [name for name in before if before[name] != after[name]] == ["audit", "duty"]
    assert len(before["audit"]) > 200  # More than one batch.
    assert before["audit"] < after["audit"]
    assert every_row(home.path / moved["kept"]) == before
    assert home.config_file.read_text().startswith(f'database = "{url}"\n# Mine.\n')
    assert not home.ledger_file.exists()
    with Watchbill(home.path, clock=clock) as there:
        there.drain()
        assert outcomes(there, "job-7") == ["succeeded"]
        clock.advance("1h")
        there.drain()
        assert outcomes(there, "job-7") == ["succeeded", "succeeded"]
    assert cli.json("move-ledger", code=1)["error"]["code"] == "nothing-to-move"


def test_a_standby_that_still_has_the_old_ledger_open_can_run_nothing(wb, cli, url, workspace):
    wb.apply(message())
    standby = ByHand(wb)

    cli("move-ledger", url)

    with pytest.raises(LedgerUnavailable):
        standby.tick()


def test_a_paused_runbook_is_still_guarded(instance, cli, url, home, tmp_path):
    project = Project(instance, tmp_path / "project")
    project.begin()
    decision = project.pause().decision

    cli("move-ledger", url)

    assert f"RUNBOOK RESUME {decision}" in Conversation(home, project.path).shell()


def test_a_database_that_was_configured_first_is_used(wb, cli, url, home, workspace):
    wb.apply(message())
    home.config_file.write_text(f'database = "{url}"\n')
    assert cli.json("list") == []
    findings = [finding["code"] for finding in cli.json("doctor")["findings"]]
    assert {"sqlite-left-behind", "postgres-not-durable"} <= set(findings)

    cli("move-ledger")

    assert [row["id"] for row in cli.json("list")] == ["job"]


def test_a_refused_move_changes_nothing(wb, cli, url, home, workspace, tmp_path, postgres):
    wb.apply(message())
    (tmp_path / "other").mkdir()
    (tmp_path / "other/config.toml").write_text(f'database = "{url}"\n')
    with Watchbill(tmp_path / "other") as other:
        other.halt()
    guest = f"guest_{uuid.uuid4().hex}"
    databases = PostgresDatabases(postgres.url)
    databases._administer(f"CREATE ROLE {guest} LOGIN")
    ours, theirs = every_row(home.ledger_file), every_row(url)

    def refusal(address):
        return cli.json("move-ledger", address, code=1)["error"]

    assert refusal(url)["code"] == "target-in-use"
    assert "does not exist" in refusal(f"{url}x")["message"]
    assert "permission" in refusal(databases.template.replace("postgres@", f"{guest}@"))["message"]
    assert (every_row(home.ledger_file), every_row(url)) == (ours, theirs)
    assert "database" not in home.config_file.read_text()

    with wb._ledger.write() as tx:
        duty.take(tx, timedelta(days=3650))
    assert refusal(databases.template)["code"] == "duty-held"
