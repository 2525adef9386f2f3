import hashlib

import pytest

from tests.hooks.hosts import HEADLESS, SCHEDULED, TYPED, Conversation
from tests.runbooks.project import CHECK, draft_of, refusal
from watchbill.runbooks.operations import resumes, start


def assert_not_approved(project):
    refusal("not-approved", start.begin, project.handle)


@pytest.mark.parametrize(
    "line",
    ["RUNBOOK APPROVE {id}", "\ufeff runbook  approve {ID} \r\n", "RUNBOOK APPROVE sha256={sha}"],
)
def test_a_line_that_a_person_typed_approves_once(project, chat, line):
    challenge = project.prepare()
    sha = hashlib.sha256(draft_of().encode()).hexdigest()

    assert "accepted" in chat.say(line.format(id=challenge, ID=challenge.upper(), sha=sha))
    assert start.begin(project.handle).state == "executing"
    assert "works once" in chat.say(f"RUNBOOK APPROVE {challenge}")


@pytest.mark.parametrize(
    "message",
    ["Do not RUNBOOK APPROVE {}", "RUNBOOK APPROVE {} if it is safe", "RUNBOOK APPROVE {}\nNo."],
)
def test_a_line_with_other_words_around_it_is_refused(project, chat, message):
    assert "must be the whole message" in chat.say(message.format(project.prepare()))
    assert_not_approved(project)


@pytest.mark.parametrize("origin", [SCHEDULED, HEADLESS, {}, {**TYPED, "isSidechain": True}])
def test_a_line_that_the_model_scheduled_or_sent_is_refused(project, chat, origin):
    said = chat.say(f"RUNBOOK APPROVE {project.prepare()}", origin)

    assert "does not show that a person typed it" in said
    assert "`watchbill approve`" in said
    assert_not_approved(project)


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_line_from_a_subagent_is_refused(project, home, host):
    chat = Conversation(home, project.path, host)

    assert "subagent" in chat.say(f"RUNBOOK APPROVE {project.prepare()}", agent_id="a1")
    assert_not_approved(project)


def test_codex_cannot_show_who_typed_so_the_reply_names_the_other_ways(project, home):
    said = Conversation(home, project.path, "codex").say(f"RUNBOOK APPROVE {project.prepare()}")

    assert "cannot show" in said
    assert "in a terminal" in said
    assert_not_approved(project)


def test_the_record_must_be_of_that_very_message(project, chat):
    line = f"RUNBOOK APPROVE {project.prepare()}"
    chat.record("earlier", "Hello.", TYPED)
    chat.record("scheduled", line, SCHEDULED)
    chat.record("scheduled", line, TYPED)

    for prompt_id in ("earlier", "scheduled", "unrecorded"):
        chat.send("UserPromptSubmit", prompt=line, prompt_id=prompt_id)
        assert "refused" in chat.call("Read")["systemMessage"]
    assert_not_approved(project)


def test_a_later_message_or_a_later_draft_voids_a_waiting_line(project, chat):
    chat.prompt(f"RUNBOOK APPROVE {project.prepare()}")
    assert chat.say("No, wait.") == ""
    assert_not_approved(project)

    chat.prompt(f"RUNBOOK APPROVE {project.prepare()}")
    project.prepare(title="Something else")
    assert "has changed" in chat.stop()["systemMessage"]
    assert_not_approved(project)


def test_a_chat_inside_a_run_approves_nothing(project, chat, monkeypatch):
    challenge = project.prepare()
    monkeypatch.setenv("WATCHBILL_RUN", "some-run")

    assert "Only the owner" in chat.say(f"RUNBOOK APPROVE {challenge}")
    assert_not_approved(project)


@pytest.mark.parametrize("answer", ["{}:甲", "{}：甲", "option=甲"])
def test_a_resume_lets_the_very_next_call_through(project, chat, answer):
    project.begin()
    decision = project.pause(options=[{"id": "甲", "summary": "This way."}]).decision
    project.write("stray.txt", "")

    chat.prompt(f"RUNBOOK RESUME {answer.format(decision)}")

    output = chat.call("Bash")["hookSpecificOutput"]
    assert "permissionDecision" not in output
    assert "changed during the pause: stray.txt" in output["additionalContext"]


def test_a_contract_is_revised_and_a_conversation_released_from_the_chat(project, chat):
    project.begin()
    chat.shell()
    assert "Drop it.\nPlease." in chat.say(
        f"RUNBOOK REVISE {project.pause().decision}\nDrop it.\nPlease."
    )
    challenge = resumes.draft_revision(project.handle, draft_of(verifications=[CHECK])).challenge

    assert "has not approved" in chat.say(f"RUNBOOK RESUME {challenge}")
    chat.say(f"RUNBOOK APPROVE {challenge}")
    assert "no runbook here is waiting" in chat.say("RUNBOOK RELEASE")
    assert chat.shell()
    chat.say(f"RUNBOOK RESUME {challenge}")
    project.checkpoint()
    assert project.finish().finished
    assert chat.shell()
    chat.say("RUNBOOK RELEASE")
    assert chat.shell() is None
