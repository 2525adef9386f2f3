import sqlite3

import pytest

from tests.support.automations import ByHand, agent, message, provider
from tests.support.model_server import fail, say
from tests.support.receiver import Receiver
from watchbill.policy import owners


@pytest.fixture(autouse=True)
def _in_a_workspace(workspace):
    """A dict's workspace is the current folder."""


def problems(wb):
    report = wb.doctor()
    found = {each.code: each.remedy for each in report.findings if each.needs_owner}
    assert report.ready == (not found)
    return found


def test_a_new_home_needs_nothing(cli):
    assert "Nothing needs you." in cli("doctor").out


def test_a_daemon_that_is_absent_or_has_died_is_named(wb, clock):
    wb.apply(message(cron="0 8 * * *"))
    assert "watchbill serve" in problems(wb)["no-daemon"]

    ByHand(wb).tick()
    assert problems(wb) == {}

    clock.advance("15s")
    assert "watchbill serve" in problems(wb)["tick-stale"]


def test_it_asks_whether_the_daemon_has_the_key(wb, model, configure, home, monkeypatch):
    configure(provider(model, "LAB_KEY"))
    wb.apply(agent(cron="0 8 * * *"))
    ByHand(wb).tick()
    assert "secrets.env" in problems(wb)["missing-key"]

    monkeypatch.setenv("LAB_KEY", "only-in-this-shell")
    assert list(problems(wb)) == ["daemon-lacks-key"]

    home.secrets_file.write_text("LAB_KEY=in-the-file")
    assert problems(wb) == {}


def test_a_circuit_names_its_cause_and_the_probe(wb, model, configure):
    configure(provider(model, "LAB_KEY"))
    wb.apply(agent())
    wb.drain()

    remedy = problems(wb)["circuit-open"]

    assert "LAB_KEY" in remedy
    assert "watchbill probe job" in remedy


def test_an_alert_that_cannot_be_sent_waits_and_is_shown(wb, model, configure, clock):
    with Receiver(down=True) as receiver:
        configure(f'{provider(model)}[channels.ops]\nwebhook = "{receiver.url}"')
        model.script(fail(500), say("ok"))
        wb.apply(agent(deliver_to="ops"))
        wb.drain()
        assert {"incident-open", "notices-pending", "channel-failing"} <= problems(wb).keys()
        assert "watchbill channel test ops" in problems(wb)["channel-failing"]

        receiver.start()
        clock.advance("1h")
        wb.drain()

        assert "incident open" in receiver.requests[0].body.decode()
    ByHand(wb).tick()
    assert problems(wb) == {}


def test_a_dead_letter_names_the_command_that_settles_it(wb, configure):
    with Receiver() as receiver:
        receiver.script(401)
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
        assert wb.run(message(deliver_to="ops")).delivery == "dead"

    assert "deliveries retry --state dead" in problems(wb)["dead-letters"]


def test_a_route_that_is_gone_suppresses_results_and_is_reported(wb, ledger):
    wb.apply(message("a"), message("b"))
    with ledger.write() as tx:
        owners.pair(tx, "B")

    run = wb.run("a")

    assert (run.delivery, run.delivery_reason, wb.inbox()) == ("suppressed", "route-gone", [])
    (finding,) = [each for each in wb.doctor().findings if each.code == "route-gone"]
    assert finding.message.startswith("a and 1 other:")
    assert "deliveries-unrouted" in [each.code for each in wb.health().findings]


def test_a_lost_workspace_or_budget_is_reported(wb, configure, workspace):
    configure('[budgets.team]\nruns = 1\nper = "1d"')
    (workspace / "app").mkdir()
    wb.apply(message(workspace="app", budget="team"))
    (workspace / "app").rmdir()
    configure()

    assert {"missing-workspace", "budget-unusable"} <= problems(wb).keys()


def test_a_home_that_others_can_read_is_reported(wb, home):
    home.path.chmod(0o755)

    remedies = [each.remedy for each in wb.doctor().findings if each.needs_owner]

    assert f"Run: chmod 700 {home.path}" in remedies


def test_the_health_report_holds_no_content(wb, model, configure, workspace):
    configure(provider(model))
    model.script(fail(500, "Private reply"))
    wb.apply(agent(prompt="Private prompt"))
    wb.drain()

    report = wb.health().model_dump_json()

    assert "incident-open" in report
    assert "Private" not in report
    assert str(workspace.parent) not in report


@pytest.mark.sqlite
@pytest.mark.parametrize(("has_bug", "words"), [(True, "has"), (False, "does not have")])
def test_doctor_names_the_version_of_sqlite_and_its_bug(cli, monkeypatch, has_bug, words):
    monkeypatch.setattr("watchbill.ledger.sqlite.has_wal_reset_fault", lambda: has_bug)

    assert f"SQLite {sqlite3.sqlite_version} {words} the WAL-reset bug" in cli("doctor").out
