"""What an agent is told, what its owner is told, and what one run leaves to the next."""

import json
import shutil

import pytest

from tests.support.automations import agent, outcomes
from tests.support.model_server import call, say

GONE = ("read_file", {"path": "gone.log"})
QUIET = {"suppress_exact": ["ALL_CLEAR"]}


def test_the_agent_knows_the_date_its_slot_and_its_last_success(wb, lab, clock):
    wb.apply(agent(cron="0 16 * * *", timezone="Asia/Tokyo"))
    for wait in ("1h", "1d5m"):
        clock.advance(wait)
        wb.drain()

    first, second = (request.prompt for request in lab.requests)
    assert "has not succeeded yet" in first
    assert second == (
        "Report.\n\n[It is Tuesday 2027-03-02 16:05 in Asia/Tokyo (UTC+0900). This run was"
        " scheduled for 2027-03-02 16:00, and the job last succeeded at 2027-03-01 16:00. Nobody"
        " can answer a question. If you cannot do the job, begin your answer with BLOCKED: and say"
        " why.]"
    )


@pytest.mark.parametrize(
    ("step", "code"),
    [(say("BLOCKED: no token"), "blocked"), (say("no token", finish="length"), "output-cut-off")],
)
def test_the_owner_gets_the_last_words_of_a_run_that_failed(wb, lab, step, code):
    lab.script(step)
    wb.apply(agent())

    wb.drain()

    told = {message.kind: message.text for message in wb.inbox()}
    assert outcomes(wb) == [f"failed {code}"]
    assert (told["result"][:17], told["result"][-8:]) == ("[This run failed:", "no token")
    assert "no token" not in told["incident"]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"count": 0, "summary": "BLOCKED: no token", "level": "low"}, "failed blocked"),
        ({"found": ["BLOCKED: no token"]}, "failed blocked"),
        ({"state": "BLOCKED", "titles": ["BLOCKED: by Ann", "Other"]}, "succeeded"),
    ],
)
def test_an_agent_that_is_held_to_a_schema_can_give_up(wb, lab, answer, outcome):
    lab.script(say(json.dumps(answer)))

    wb.run(agent(output_schema={"type": "object"}))

    assert outcomes(wb) == [outcome]
    assert "string of your JSON with BLOCKED:" in lab.requests[0].prompt


@pytest.mark.parametrize(
    "calls",
    [[GONE], [("shell", {"command": "df"})], [GONE, ("remember", {"text": "No log."})]],
    ids=["failed", "refused", "noted"],
)
def test_all_clear_after_no_call_worked_is_an_incident(wb, lab, calls):
    lab.script(call(*calls), say("ALL_CLEAR"))
    wb.apply(agent(tools=["read_file", "remember"], **QUIET))

    wb.drain()

    assert outcomes(wb) == ["failed tools-failed"]
    assert [message.kind for message in wb.inbox()] == ["incident"]


def test_all_clear_after_a_stray_call_of_a_job_without_tools_is_delivered(wb, lab):
    lab.script(call(("shell", {"command": "df"})), say("ALL_CLEAR"))

    run = wb.run(agent(**QUIET))

    assert (run.status, run.delivery) == ("succeeded", "accepted")
    assert "refused shell" in wb.inbox()[0].text


def test_a_report_beside_the_last_call_is_kept_when_the_agent_only_signs_off(wb, lab):
    report = "Two disks are full. " * 5
    for beside in (report, "Let me look."):
        lab.script(call(("list_files", {}), text=beside), say("Done."))
        wb.run(agent(tools=["list_files"]))

    assert {message.text for message in wb.inbox()} == {f"{report.strip()}\n\nDone.", "Done."}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("(echo 'curl: (22) 503' >&2; exit 22) | cat", "exited with 22. curl: (22) 503"),
        ("false | cat; echo more", "Stage 1"),
        ("ls gone | grep x", "gone"),
        ("cat gone | grep -c x", "gone"),
        ("echo a | sh -c 'exit 4' | cat", "Stage 2"),
        ('echo "Items: $(cat gone | sort)"', "gone"),
        ("fetch() { cat gone | sort; }; (fetch); echo more", "gone"),
    ],
)
def test_a_failed_stage_of_the_context_fails_the_run(wb, lab, command, said):
    accepted = [0, 1] if "grep" in command else [0]

    run = wb.run(agent(context=command, context_ok_exit=accepted))

    assert (run.diagnostic.code, lab.requests) == ("context-failed", [])
    assert said in run.diagnostic.message
    assert "watchbill" not in run.diagnostic.message


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("yes 'a b' | head -n 1", "a b"),
        ("echo a | grep b | wc -l", "0"),
        ("if yes | grep -q y; then echo found; fi", "found"),
        ('(exit 3) || echo "code $?" | cat # a comment', "code 3"),
        ('trap "echo tidy" EXIT; echo "$(yes | head -n 1)"', "y\ntidy"),
    ],
)
def test_a_pipeline_that_did_its_job_is_fine(wb, lab, command, shown):
    assert f"\n{shown}\n</untrusted" in wb.prompt(agent(context=command)).prompt


def test_without_bash_a_pipeline_that_prints_only_errors_fails(wb, lab, tmp_path, monkeypatch):
    programs = tmp_path / "programs"
    programs.mkdir()
    for name in ("cat", "git"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))

    failed, fine = (wb.run(agent(context=f"{first} | cat")) for first in ("cat gone", "echo a"))

    assert failed.diagnostic.message.startswith(
        "The context pipeline printed nothing but errors. c"
    )
    assert fine.status == "succeeded"


def test_a_long_context_keeps_both_ends_and_its_answer_is_never_suppressed(wb, lab, workspace):
    (workspace / "log").write_text("STARTED\n" + "all is well\n" * 27_000 + "FATAL\n")
    lab.script(say("ALL_CLEAR"))

    run = wb.run(agent(context="cat log", **QUIET))

    prompt = lab.requests[0].prompt
    assert ("STARTED" in prompt, "FATAL" in prompt, "left out" in prompt) == (True, True, True)
    assert (run.status, run.delivery) == ("succeeded", "accepted")
    assert "not the 61,870 bytes between" in wb.inbox()[0].text


def test_quiet_runs_do_not_erase_the_remembered_report(wb, lab, workspace):
    lab.script(say("Two disks are full."), say("**ALL_CLEAR**"))
    for state in ("full", "", "fine", "fine"):
        (workspace / "state").write_text(state)
        wb.run(agent(context="cat state", remember_last=True, **QUIET))

    _, after_empty, after_marker = (request.prompt for request in lab.requests)
    assert "Two disks are full." in after_empty
    assert "Two disks are full." in after_marker
    assert "nothing to report" in after_marker


def test_only_on_change_notices_an_edited_prompt_but_not_another_schedule(wb, lab):
    job = agent(context="echo same", only_on_change=True)
    for edit in ({}, {"schedule": {"every": "2h"}}, {"prompt": "Report more."}):
        wb.run(job | edit)

    assert outcomes(wb) == ["succeeded", "succeeded context-unchanged", "succeeded"]


def test_a_trial_of_the_file_does_not_move_the_last_success(wb, lab, clock):
    job = agent(context='echo "since $WATCHBILL_LAST_SUCCESS_AT"')
    wb.apply(job)
    wb.drain()
    clock.advance("30m")
    wb.run(job)
    clock.advance("30m")
    wb.drain()
    clock.advance("10m")
    wb.run("job")

    assert "since 2027-03-01T06:00:00Z" in lab.requests[2].prompt
    assert "since 2027-03-01T07:10:00Z" in wb.prompt("job").prompt
