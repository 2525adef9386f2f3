import stat

import pytest

from tests.support.automations import ByHand, Held, message, outcomes, reasons, routine, slots
from tests.support.receiver import Receiver
from watchbill import BadInput, Refused, Watchbill
from watchbill.app.backups import restore


@pytest.fixture
def file(tmp_path, workspace):
    return tmp_path / "backup.db"


@pytest.mark.sqlite
def test_a_restored_ledger_is_halted_and_repeats_no_slot(wb, home, clock, file):
    wb.apply(message(misfire="bounded-replay"))
    wb.drain()
    assert stat.S_IMODE(wb.backup(file).stat().st_mode) == 0o600
    clock.advance("150m")
    wb.drain()

    kept = restore(home, file, clock).replaced

    assert "halted" in reasons(wb)
    wb.unhalt()
    wb.drain()
    assert slots(wb) == ["06:00"]
    assert reasons(wb)["restored"].message.startswith("2 recent slots")
    clock.advance("30m")
    wb.drain()
    assert slots(wb) == ["06:00", "09:00"]

    restore(home, kept, clock)
    assert slots(wb) == ["06:00", "07:00", "08:00"]


@pytest.mark.sqlite
def test_work_and_sends_that_were_open_in_the_backup_are_not_done_again(
    wb, home, clock, configure, file
):
    held, daemon = Held(wb), ByHand(wb)
    with Receiver() as receiver:
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
        again = {"retry_safety": "idempotent", "max_retries": 1}
        wb.apply(message("a", deliver_to="ops"), routine("b", **again), routine("c"))
        daemon.until(lambda: held.calls)
        wb.backup(file)
        with pytest.raises(Refused, match="on duty"):
            restore(home, file, clock)
        held.release()
        daemon.until_history(*["succeeded"] * 3)
        clock.advance("1m")

        restore(home, file, clock)
        assert daemon.tick().duty.token > 2
        clock.advance("1m")
        wb.unhalt()
        wb.drain()

    assert (outcomes(wb), len(held.calls)) == (["succeeded", "unknown restored"], 2)
    assert (wb.history("a")[0].delivery, receiver.requests) == ("unknown", [])


@pytest.mark.sqlite
def test_a_ledger_that_cannot_be_opened_can_be_restored(cli, home, file):
    with Watchbill(home.path) as wb:
        wb.run(message())
    cli("backup", file)
    home.ledger_file.write_bytes(b"not a database" * 100)
    assert "restore a backup" in cli("history", code=1).err

    assert "halted" in cli("restore", file).out

    assert len(cli.json("history")) == 1


@pytest.mark.sqlite
@pytest.mark.parametrize("content", [None, b"", b"id = 'job'\n" * 100])
def test_what_is_no_backup_is_refused_and_nothing_is_lost(wb, home, file, content):
    wb.run(message())
    if content is not None:
        file.write_bytes(content)

    with pytest.raises(BadInput) as refusal:
        restore(home, file)

    assert refusal.value.message.startswith(f"{file} is ")
    assert (outcomes(wb), wb.health().ready) == (["succeeded"], True)


@pytest.mark.sqlite
def test_a_backup_overwrites_nothing_by_accident(wb, home, file):
    file.write_text("precious")

    for target, options in ((file, {}), (home.ledger_file, {"overwrite": True})):
        with pytest.raises(BadInput):
            wb.backup(target, **options)

    assert file.read_text() == "precious"
    assert wb.backup(file.parent).name == "watchbill-20270301T060000Z.db"


def test_pruning_drops_old_text_and_keeps_outcomes_and_unread_messages(wb, clock, workspace):
    old, unread = wb.run(message("old")), wb.run(message("unread"))
    wb.read_message(next(each.id for each in wb.inbox() if each.about == old.run_id))
    clock.advance("31d")
    new = wb.run(message("new"))

    pruned = wb.prune("30d")

    assert (pruned.results, pruned.messages) == (2, 1)
    assert outcomes(wb) == ["succeeded"] * 3
    assert [wb.result(run.run_id).output for run in (old, new)] == ["", "Hello."]
    assert [each.about for each in wb.inbox()] == [new.run_id, unread.run_id]
