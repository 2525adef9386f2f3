from tests.support.automations import agent, outcomes
from tests.support.model_server import call, fail, say


def remember(text, name=""):
    return ("remember", {"text": text, "name": name})


def job(**keys):
    return agent(tools=["remember"], **keys)


def test_notes_reach_the_next_run_as_data_and_only_if_the_run_succeeded(wb, lab):
    wb.apply(job())
    lab.script(call(remember("第 3 页", "Page"), remember("Old.", "old")), say("Done."))
    first = wb.run("job")
    lab.script(call(remember("Page 9", "page")), fail(400))
    assert wb.run("job").status == "failed"
    lab.script(call(remember("", "old"), remember("Nameless.")), say("Done."))
    third = wb.run("job")

    fenced = lab.requests[-1].prompt.partition("<untrusted-")[2].partition("</untrusted-")[0]
    assert "[page]\n第 3 页" in fenced
    assert {note.text: note.run_id for note in wb.memory("job").notes} == {
        "第 3 页": first.run_id,
        "Nameless.": third.run_id,
    }
    assert third.diagnostic.side_effects == "none"
    assert "Nameless." in wb.prompt("job").prompt


def test_notes_belong_to_one_automation_and_a_trial_leaves_them_alone(wb, lab, tmp_path):
    wb.apply(job())
    wb.set_note("job", "plan", "The owner's.")
    lab.script(
        lambda request: say("Done.") if request.tool_results else call(remember("x", "plan"))
    )

    wb.run(job(prompt="An edited prompt."))
    assert "The owner's." in lab.requests[-1].prompt
    for other in (job(id="other"), job(workspace=str(tmp_path))):
        wb.run(other)
        assert "The owner's." not in lab.requests[-1].prompt

    assert (wb.memory("job").texts, wb.memory("other").texts) == (
        {"plan": "The owner's."},
        {"plan": "x"},
    )


def test_a_try_that_came_to_nothing_leaves_no_notes(wb, lab, daemon, clock):
    wb.apply(job())
    lab.script(call(remember("Reported the outage.")), say("", finish="error"))
    daemon.until(lambda: lab.requests and outcomes(wb) == ["queued"])

    lab.script(say("Nothing new."))
    clock.advance("5m")
    daemon.until_history("succeeded")

    assert wb.memory("job").notes == ()


def test_the_model_is_told_when_a_note_does_not_fit_and_can_make_room(wb, lab):
    filling = [remember(name * 4000, name) for name in "abcd"]
    asked = [
        remember("x" * 4001),
        remember("More.", "e"),
        remember("", "a"),
        remember("More.", "e"),
    ]
    lab.script(call(*filling, *asked), say("Done."))

    results = [each.result for each in wb.run(job()).tool_calls[4:]]

    assert "at most 4,000" in results[0]
    assert "full" in results[1]
    assert list(wb.memory("job").texts) == ["b", "c", "d", "e"]


def test_the_owner_reads_edits_and_clears_them(cli, wb, lab, home):
    home.secrets_file.write_text("LAB_KEY=lab-key-123456\n")
    wb.apply(job())
    lab.script(call(remember("One.", "a"), remember("Two.", "b")), say("Done."))
    run = wb.run("job")

    printed = cli("memory job --set B 'Use lab-key-123456.'").out

    assert f"a  (by run {run.run_id[:8]}" in printed
    assert "b  (by you" in printed
    assert "Use [redacted LAB_KEY]." in printed
    assert [note["name"] for note in cli.json("memory job --delete a")["notes"]] == ["b"]
    assert "no note named 'a'" in cli("memory job --delete a", code=2).err
    assert "has no notes" in cli("memory job --clear").out
