import pytest

from tests.support.automations import message, outcomes, provider
from tests.support.model_server import say
from watchbill import Refused
from watchbill.automations.operations.system import SystemOwner


@pytest.fixture
def checklist(model, configure, workspace):
    file = workspace / "HEARTBEAT.md"
    file.write_text("# Checks\n- Is the disk full?\n")
    table = f'checklist = "{file}"\nmodel = "lab:m"\ntimezone = "UTC"\nactive_hours = "06:00-07:00"'
    configure(f"{provider(model)}[heartbeat]\n{table}")
    return file


def test_it_runs_within_its_hours_and_speaks_only_when_something_is_wrong(
    wb, model, clock, checklist
):
    model.script(say("HEARTBEAT_OK"), say("The disk is full."))

    for _ in range(4):
        wb.drain()
        clock.advance("30m")

    assert "Is the disk full?" in model.requests[0].prompt
    assert outcomes(wb) == ["succeeded"] * 2
    assert [each.text for each in wb.inbox()] == ["The disk is full."]
    assert wb.show("heartbeat").definition.overlap == "queue-one"


@pytest.mark.parametrize("same", ["The disk is full.", "**SAME_AS_BEFORE**"])
def test_an_unchanged_alert_is_repeated_only_after_a_day_or_an_all_clear(
    wb, model, clock, checklist, same
):
    def deliveries(*waits_and_answers):
        for wait, answer in waits_and_answers:
            clock.advance(wait)
            model.script(say(answer))
            wb.drain()
        return [run.delivery == "accepted" for run in reversed(wb.history())]

    full, well = "The disk is full.", "HEARTBEAT_OK"
    sent = deliveries(
        ("1s", full),
        ("30m", same),
        ("1d", same),
        ("1410m", well),
        ("30m", same),
        ("1410m", "Worse."),
    )

    assert sent == [True, False, True, False, True, True]
    assert full in model.requests[1].prompt
    assert {each.text for each in wb.inbox()} == {full, "Worse."}


@pytest.mark.parametrize(
    ("text", "reported"),
    [
        ("# Checks\r\n- [ ]\r\n---\r\n<!-- add\r\ntasks here -->\r\n", False),
        ("x" * (64 * 1024 + 1), True),
    ],
    ids=["comments", "oversized"],
)
def test_an_empty_or_oversized_checklist_pauses_it_until_it_is_fixed(wb, checklist, text, reported):
    wb.drain()

    checklist.write_text(text)
    wb.drain()
    assert wb.show("heartbeat").state == "paused"
    assert ("heartbeat" in {finding.code for finding in wb.doctor().findings}) == reported
    wb.drain()
    assert sum("heartbeat paused" in each.text for each in wb.inbox()) == reported

    checklist.write_text("- Anything new?\n" * 4000)
    wb.drain()
    assert "incident" not in {reason.code for reason in wb.why("heartbeat").reasons}
    assert wb.show("heartbeat").state == "active"


def test_only_its_system_owner_changes_it_and_only_by_digest_and_version(wb, checklist):
    wb.drain()
    wb.apply(message())
    owner = SystemOwner("heartbeat")
    for act in (lambda: wb.pause("heartbeat"), lambda: wb.apply(message("heartbeat"))):
        with pytest.raises(Refused, match="belongs to heartbeat"):
            act()
    with wb._ledger.read() as tx:
        (own,) = owner.states(tx)
    assert (own.id, own.last_status) == ("heartbeat", "succeeded")
    assert owner.preview(wb._engine, own.id, digest=own.digest, key="k").mode == "preview"

    wrong = [("job", wb.show("job").digest, 1), (own.id, "other", 1), (own.id, own.digest, 9)]
    with wb._engine.write() as ctx:
        for name, digest, version in wrong:
            with pytest.raises(Refused):
                owner.pause(ctx, name, digest=digest, version=version)
        owner.pause(ctx, own.id, digest=own.digest, version=own.version)

    assert [each.state for each in wb.list()] == ["paused", "active"]


def test_its_context_gives_it_something_to_check(wb, model, configure, home):
    (home.path / "HEARTBEAT.md").write_text("- Is the disk full?\n")
    table = 'checklist = "HEARTBEAT.md"\nmodel = "lab:m"\ncontext = "echo used: $((90 + 7))%"'
    configure(f"{provider(model)}[heartbeat]\n{table}")
    model.script(say("The disk is full."))

    wb.drain()
    wb.run("heartbeat")

    assert "used: 97%" in model.requests[0].prompt
