"""An accepted event gets its own run, in order and once, whatever is in its way meanwhile."""

import pytest

from tests.support.automations import (
    ByHand,
    Held,
    agent,
    message,
    outcomes,
    reasons,
    routine,
    write_toml,
)
from tests.support.model_server import fail, say
from watchbill import BadInput, Refused
from watchbill.automations.operations import triggers
from watchbill.automations.states import Mode

LISTENS = {"schedule": None, "on": {"webhook": {"kind": "github", "secret_env": "HOOK"}}}


def test_a_burst_runs_in_order_and_what_the_budget_cannot_pay_for_waits(wb, clock, payloads, send):
    wb.apply(routine(budget={"runs": 3, "per": "1d"}, **LISTENS))
    sent = [send(str(number)) for number in range(7)]

    wb.drain()
    wb.drain()

    assert payloads == ["0", "1", "2"]
    assert outcomes(wb) == ["succeeded"] * 3 + ["queued"] * 4
    assert {run.event for run in wb.history()} == {"trigger"}
    told = "\n".join(reason.message for reason in wb.why("job").reasons)
    assert "is spent" in told
    assert all(each.run_id[:8] in told for each in sent[3:])
    assert [each.title for each in wb.inbox()] == ["job: events are waiting for the budget"]
    assert wb.health().scheduler.open_circuits == 0
    assert "events-waiting" in {finding.code for finding in wb.health().findings}
    for done in (6, 7):
        clock.advance("1d")
        wb.drain()
        assert payloads == list("0123456"[:done])


def test_two_automations_that_want_the_last_run_of_one_budget_lose_no_event(
    wb, configure, payloads, send
):
    configure('[budgets.shared]\nruns = 1\nper = "1d"')
    wb.apply(*(routine(id, budget="shared", **LISTENS) for id in "ab"))
    send("first", to="a"), send("second", to="b")

    wb.drain()
    assert payloads == ["first"]
    configure()
    wb.drain()

    assert (payloads, outcomes(wb)) == (["first", "second"], ["succeeded"] * 2)


def test_past_the_backlog_the_sender_is_refused_until_there_is_room(wb, configure, payloads, send):
    configure("[scheduler]\nmax_waiting_events = 2")
    wb.apply(routine(**LISTENS))
    first, _ = send("a"), send("b")

    with pytest.raises(Refused, match="as many events waiting as it may: 2"):
        send("c")
    wb.cancel(first.run_id)
    send("d")
    wb.drain()

    assert payloads == ["b", "d"]


def test_events_outlast_a_pause_and_a_halt_but_not_a_delete(wb, payloads, send):
    wb.apply(routine(**LISTENS))
    send("a")
    wb.pause("job")
    triggers.run_now(wb._engine, "job", Mode.PRODUCTION, None)
    wb.drain()
    assert payloads == [None]  # The owner's own run got past it.
    wb.resume("job")
    wb.halt()
    wb.drain()
    assert payloads == [None]
    wb.unhalt()
    wb.drain()
    send("b")
    wb.delete("job")
    wb.drain()

    assert payloads == [None, "a"]
    assert "1 recent event was skipped" in reasons(wb)["deleted"].message


@pytest.mark.parametrize("fix", ["probe", "apply"])
def test_events_wait_behind_an_open_circuit(wb, lab, send, fix):
    wb.apply(agent(**LISTENS))
    lab.script(fail(404), *[say("Done.")] * 3)
    for payload in ("event-a", "event-b", "event-c"):
        send(payload)
    wb.drain()
    assert [run.status for run in wb.history()] == ["queued", "queued", "failed"]
    assert {"circuit-open", "events-waiting"} <= reasons(wb).keys()

    if fix == "probe":
        triggers.probe_now(wb._engine, "job", None)
    else:
        wb.apply(agent(prompt="Report again.", **LISTENS))
    wb.drain()

    assert ["event-b" in each.prompt for each in lab.requests[-2:]] == [True, False]
    assert "event-c" in lab.requests[-1].prompt
    assert set(outcomes(wb)[1:]) == {"succeeded"}


def test_an_event_waits_for_a_routine_that_this_process_lacks(wb, workspace, send):
    wb.apply(routine(routine_version=1, **LISTENS))
    send("a")
    wb.drain()
    assert {"routine-unavailable", "incident"} <= reasons(wb).keys()

    wb.routine("work")(lambda run: run.payload)
    wb.drain()

    assert outcomes(wb) == ["succeeded"]


@pytest.mark.parametrize(
    ("overlap", "run"),
    [(None, "abc"), ("skip", "a"), ("queue-one", "ac"), ("cancel-previous", "ac")],
)
def test_only_an_explicit_overlap_drops_events(wb, workspace, send, overlap, run):
    work, daemon = Held(wb), ByHand(wb)
    wb.apply(routine(overlap=overlap, **LISTENS))
    send("a")
    daemon.until(lambda: work.calls)

    statuses = [send(payload).status for payload in "bc"]
    work.release()
    daemon.until(lambda: all(each.ended_at for each in wb.history()))

    assert "".join(call.payload for call in work.calls) == run
    assert statuses == ["skipped" if overlap == "skip" else "queued"] * 2


def test_a_slot_and_an_event_take_turns(wb, payloads, send):
    wb.apply(routine())
    send("a"), send("b")

    wb.drain()

    assert payloads == ["a", "b", None]


def test_context_gets_the_whole_payload_as_a_file_and_the_model_both_ends(wb, lab, workspace, send):
    context = 'cp "$WATCHBILL_PAYLOAD_FILE" copy; echo "$WATCHBILL_PAYLOAD_FILE" | tee where'
    wb.apply(agent(context=context, **LISTENS))
    lab.script(say("Read."), say("Nothing came."))
    payload = "$(touch made) 你好\r\n".ljust(1024 * 1024 - 9, "x") + "end!\n"

    with pytest.raises(BadInput, match="larger than 1,048,576 bytes"):
        send(payload + "x")
    run_id = send(payload).run_id
    wb.drain()

    assert (workspace / "copy").read_bytes() == payload.encode()
    assert not (workspace / "made").exists()
    assert not (workspace / (workspace / "where").read_text().strip()).exists()
    prompt = lab.requests[0].prompt
    assert ("你好" in prompt, "end!" in prompt, len(prompt) < 300_000) == (True, True, True)
    assert "The event was long" in wb.result(run_id).cautions[0]
    assert wb.run("job").status == "succeeded"
    assert (workspace / "copy").read_bytes() == b""


def test_a_chain_passes_each_output_on_and_only_after_a_real_success(wb, payloads):
    first = message("first", every="100d")
    wb.apply(
        routine("third", schedule=None, on={"after": "second"}),
        routine("second", schedule=None, on={"after": "first"}),
        first,
    )
    wb.drain()
    assert payloads == ["Hello.", "Hello."]
    assert wb.history("third")[0].event == f"after second {wb.history('second')[0].run_id[:8]}"

    wb.run(first)
    wb.run("first", preview=True)
    wb.apply(first | {"budget": {"runs": 0, "per": "1d"}})
    assert wb.run("first").status == "failed"
    wb.drain()
    wb.delete("first")

    assert len(payloads) == 2
    assert "first, which is deleted" in reasons(wb, "second")["after-stopped"].message


def test_a_job_with_nothing_to_do_starts_no_follower_but_a_silent_command_does(
    wb, lab, workspace, payloads
):
    lab.script(say("News."))
    wb.apply(
        agent("watch", at="2099-01-01 08:00", context="cat log", only_on_change=True),
        agent("quiet", at="2099-01-01 08:00", prompt=None, model=None, command="true"),
        routine("follower", schedule=None, on={"after": ["watch", "quiet"]}),
    )

    for log in ("", "A line", "A line"):
        (workspace / "log").write_text(log)
        assert wb.run("watch").status == "succeeded"
        wb.drain()
    assert payloads == ["News."]

    wb.run("quiet")
    wb.drain()
    assert payloads == ["News.", None]


def test_a_paused_follower_catches_up_when_it_is_resumed(wb, payloads):
    wb.apply(routine("second", schedule=None, on={"after": "first"}), message("first"))
    wb.pause("second")
    wb.drain()
    assert payloads == []

    wb.resume("second")
    wb.drain()

    assert payloads == ["Hello."]


def test_apply_refuses_a_cycle_and_an_unknown_leader(wb, workspace):
    wb.apply(message("alpha"), message("beta", on={"after": "alpha"}))

    for leader, problem in [("beta", "cycle"), ("alpha", "cycle"), ("betta", "mean 'beta'")]:
        with pytest.raises(BadInput, match=problem):
            wb.apply(message("other"), message("alpha", on={"after": leader}))

    assert [(each.id, each.version) for each in wb.list()] == [("alpha", 1), ("beta", 1)]


@pytest.mark.parametrize(
    ("on", "problem"),
    [
        ({}, "Say what starts it"),
        ({"poll_every": "5m", "after": "x"}, "Add poll"),
        ({"files": ["!a"]}, "only leave files out"),
        ({"files": "*.{csv,tsv}"}, "Braces"),
        ({"secret_env": "HOOK"}, "belongs in webhook"),
        ({"webhook": {"kind": "github"}}, "secret_env"),
        ({"webhook": {"kind": "gihub", "secret_env": "HOOK"}}, "github"),
    ],
)
def test_a_wrong_on_table_is_refused_with_the_cause(wb, workspace, on, problem):
    with pytest.raises(BadInput, match=problem):
        wb.apply(message(on=on))


@pytest.mark.parametrize("overlap", ["", "overlap: skip\n"])
def test_a_markdown_command_gets_the_payload_and_shows_as_it_was_applied(
    wb, cli, workspace, send, overlap
):
    (workspace / "job.md").write_text(
        f'---\ncommand: cat "$WATCHBILL_PAYLOAD_FILE"\nbudget: shared\n{overlap}on:\n'
        "  webhook: {kind: GitHub, secret_env: HOOK, events: push}\n  files: inbox/*.csv\n---\n"
    )
    assert "/api/v1/automations/job/webhook" in cli("apply job.md").out
    send("'; 你好")
    wb.drain()
    (workspace / "shown.toml").write_text(cli("show job --file").out)

    assert "[trigger] '; 你好" in cli("history").out
    assert wb.apply("shown.toml")[0].effect == "unchanged"


def test_doctor_names_a_missing_webhook_secret(wb, cli):
    wb.apply(message(**LISTENS))

    assert "HOOK, which job needs, is not set" in cli("doctor", code=1).out


def test_pruning_a_job_tells_of_its_events_and_doctor_of_its_follower(wb, workspace, cli, send):
    (folder := workspace / "jobs").mkdir()
    file = write_toml(folder / "job.toml", message())
    wb.apply(folder, message("next", schedule=None, on={"after": ["job"]}))
    send("a"), send("b")
    file.unlink()

    for options in (["--dry-run"], []):
        said = cli("apply", folder, "--prune", *options).out
        assert "events that wait for it: 2" in said
        assert "next runs after it" in said
    assert "next runs after job, which is deleted" in cli("doctor", code=1).out
