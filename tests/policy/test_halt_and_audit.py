import pytest
from sqlalchemy.exc import IntegrityError

from tests.support.automations import ByHand, Held, message, routine
from watchbill import Refused, Watchbill
from watchbill.automations.tables import runs
from watchbill.policy.audit import audit


def test_a_halt_cancels_running_work_and_outlives_the_process(
    wb, home, clock, configure, workspace
):
    configure("[scheduler]\nmax_concurrency = 1")
    held, daemon = Held(wb), ByHand(wb)
    wb.apply(routine("running"), routine("waiting"))
    daemon.until(lambda: held.calls)

    wb.halt("smoke")
    daemon.until_history("cancelled halted")

    with Watchbill(home.path, clock=clock) as later:
        with pytest.raises(Refused, match="halted"):
            later.run(message())
        assert (later.unhalt(), later.unhalt()) == (True, False)
        assert later.run(message()).status == "succeeded"


@pytest.mark.sqlite
def test_a_broken_configuration_does_not_disarm_the_halt(cli, configure):
    configure('# database = "postgresql://..."\n[scheduler\n')
    cli("pending", code=2)

    assert cli.json("halt")["halted"]
    assert {each["code"] for each in cli.json("doctor", code=1)["findings"]} >= {
        "halted",
        "invalid-toml",
    }


def test_each_change_of_authority_is_audited(wb, configure, workspace):
    wb.apply(message())
    configure('[[rules]]\neffect = "deny"')
    wb.run("job")
    wb.pause("job"), wb.halt(), wb.unhalt(), wb.delete("job")

    assert [(entry.action, entry.outcome) for entry in reversed(wb.audit())] == [
        ("configure", "done"),
        ("grant", "done"),
        ("apply", "done"),
        ("configure", "done"),
        ("run", "denied"),
        ("pause", "done"),
        ("halt", "done"),
        ("unhalt", "done"),
        ("delete", "done"),
        ("revoke", "done"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        audit.delete(),
        audit.update().values(actor="x"),
        runs.delete(),
        runs.update().values(late=True),
    ],
)
def test_the_database_itself_refuses_to_rewrite_the_past(wb, ledger, workspace, change):
    wb.run(message())

    with pytest.raises(IntegrityError, match="append-only"), ledger.write() as tx:
        tx.execute(change)


@pytest.mark.parametrize(
    "line",
    [
        "apply job.toml",
        "run job",
        "resume job",
        "approve P-1",
        "probe job",
        "unhalt",
        "serve",
        "restore x.db",
        "owner pair B",
    ],
)
def test_the_owners_commands_refuse_inside_a_run(cli, monkeypatch, line):
    monkeypatch.setenv("WATCHBILL_RUN", "abc")

    assert cli.json(line, code=1)["error"]["code"] == "inside-run"
