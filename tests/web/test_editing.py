"""Creating and editing automations, through the API."""

import pytest

from tests.support.automations import agent, message, provider, write_toml
from tests.support.commands import wait_until
from tests.support.model_server import say
from watchbill.app import doctor
from watchbill.automations.operations import applying

JOB = "---\n# Mine.\nschedule: daily at 8:00 UTC\nbudget: shared\nmessage: Hello.\n---\n"


def edited(api, old, new, id="job"):
    draft = api.get(f"automations/{id}/draft").json()
    assert old in draft["text"]
    return draft | {"text": draft["text"].replace(old, new)}


def refusal(response):
    return response.json()["error"]["code"]


def file_state(api):
    link = api.get("automations/job/file").json()
    return link and link["state"]


def doctor_on_files(wb):
    found = doctor.of_setup(wb._assembly)
    return {each.subject: each.message for each in found if each.code == "file-differs"}


@pytest.fixture
def file(wb, workspace):
    path = workspace / "job.md"
    path.write_bytes(b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode())
    wb.apply(path)
    return path


def test_an_edit_is_checked_and_then_saves_the_file_as_its_owner_wrote_it(wb, api, file):
    before, draft = file.read_bytes(), edited(api, "8:00", "9:30")

    checked = api.post("drafts/check", json=draft).json()
    assert ("T09:30" in checked["next_times"][0], "9:30" in checked["diff"]) == (True, True)
    assert (file.read_bytes(), wb.list()[0].version) == (before, 1)

    assert api.post("drafts/apply", json=draft).json()["effect"] == "updated"
    assert (file.read_bytes(), file_state(api)) == (before.replace(b"8:00", b"9:30"), "same")
    assert wb.apply(file)[0].effect == "unchanged"


def test_an_edit_that_is_refused_leaves_the_file_and_the_automation(wb, api, file, monkeypatch):
    before, stale = file.read_bytes(), edited(api, "Hello", "Stale")
    wrong = {
        "invalid-input": edited(api, "budget:", "bugdet:"),
        "id-changed": edited(api, "# Mine.", "id: other"),
        "id-taken": stale | {"edits": None},
        "missing-workspace": stale | {"edits": None, "folder": "relative"},
    }
    assert [refusal(api.post("drafts/apply", json=each)) for each in wrong.values()] == [*wrong]

    real = applying.apply

    def after_another_change(engine, written, **options):
        if not options.get("dry_run"):
            real(engine, [message(workspace=str(file.parent))])
        return real(engine, written, **options)

    monkeypatch.setattr(applying, "apply", after_another_change)
    assert refusal(api.post("drafts/apply", json=stale)) == "version-conflict"
    assert (file.read_bytes(), wb.list()[0].definition.work.text) == (before, "Hello.")


def test_a_file_that_changed_after_it_was_opened_is_not_overwritten(api, file):
    draft = edited(api, "Hello", "From the console")
    file.write_text(JOB.replace("Hello", "From an editor"))

    assert refusal(api.post("drafts/apply", json=draft)) == "version-conflict"
    assert "From an editor" in file.read_text()


def test_a_file_and_its_automation_never_drift_apart_unseen(wb, api, file, workspace):
    file.write_text(JOB.replace("Mine", "Only a comment"))
    assert file_state(api) == "same"
    file.write_text(JOB.replace("Hello", "Goodbye"))
    assert file_state(api) == "changed"
    assert "has been edited since" in doctor_on_files(wb)["job"]
    api.post("drafts/apply", json=edited(api, "Goodbye", "Goodbye")).raise_for_status()
    assert (file_state(api), doctor_on_files(wb)) == ("same", {})

    file.unlink()
    assert file_state(api) == "missing"
    api.post("drafts/apply", json=edited(api, "Goodbye", "Goodbye")).raise_for_status()
    assert (file_state(api), file.exists(), wb.list()[0].file) == (None, False, None)

    file.write_text(JOB)
    wb.apply(file)
    wb.apply(message(workspace=str(workspace)))
    assert file_state(api) == "outdated"
    assert "would undo" in doctor_on_files(wb)["job"]


def test_a_changed_prompt_file_counts_as_a_changed_file(wb, api, workspace, model, configure):
    configure(provider(model))
    (workspace / "task.txt").write_text("Report.")
    wb.apply(write_toml(workspace / "job.toml", agent(prompt=None, prompt_file="task.txt")))
    assert file_state(api) == "same"

    (workspace / "task.txt").write_text("Report more.")

    assert file_state(api) == "changed"


def test_a_recipe_is_tried_applied_and_copied_with_no_file_written(
    wb, api, workspace, model, configure
):
    configure('default_model = "lab:m"\n' + provider(model))
    model.script(say("One crash."))
    (workspace / "app.log").write_text("It crashed.\n")
    draft = api.post("recipes/watch/draft", json={"folder": str(workspace)}).json()["draft"]

    run_id = api.post("drafts/dry-run", json=draft).json()["run_id"]
    wait_until(lambda: wb.result(run_id).ended_at)
    tried = wb.result(run_id)
    assert (tried.mode, tried.output, wb.list(), wb.inbox()) == ("dry-run", "One crash.", [], [])

    api.post("drafts/apply", json=draft).raise_for_status()
    copy = api.get("automations/watch/draft?copy=true").json()
    api.post("drafts/apply", json=copy).raise_for_status()
    assert [each.id for each in wb.list()] == ["watch", "watch-copy"]
    assert [each.name for each in workspace.iterdir()] == ["app.log"]
    assert refusal(api.post("drafts/dry-run", json=draft | {"text": "id ="})) == "no-front-matter"


def test_an_automation_whose_workspace_is_gone_can_be_given_another(wb, api, workspace):
    for name in ("old", "new"):
        (workspace / name).mkdir()
    wb.apply(message(workspace=str(workspace / "old")))
    (workspace / "old").rmdir()

    api.post("drafts/apply", json=edited(api, '/old"', '/new"')).raise_for_status()

    assert wb.list()[0].definition.workspace == str(workspace / "new")


def test_memory_is_read_edited_and_cleared(wb, api):
    wb.apply(message())

    api.post("automations/job/memory", json={"name": "seen", "text": "Issue 7"})

    assert [each["text"] for each in api.get("automations/job/memory").json()["notes"]] == [
        "Issue 7"
    ]
    assert api.post("automations/job/memory/clear").json()["notes"] == []
