import pytest

from tests.support.automations import message, write_toml
from watchbill import BadInput


@pytest.fixture
def jobs(workspace):
    """A folder with two automations among files that are none."""
    folder = workspace / "jobs"
    (folder / "more").mkdir(parents=True)
    write_toml(folder / "a.toml", message("a"))
    write_toml(folder / "more" / "c.toml", message("c"))
    (folder / "b.md").write_text("---\nschedule: daily\ncommand: date\nbudget: shared\n---\n")
    (folder / "README.md").write_text("# Jobs\n\nschedule: whenever\n")
    (folder / "post.md").write_text("---\ntitle: News\n---\ncommand: this\n")
    (folder / "pyproject.toml").write_text('[tool.task]\ncommand = "make"\n')
    return folder


def effects(applied):
    return {each.id: each.effect for each in applied}


def test_prune_deletes_only_what_came_from_that_folder_and_is_gone(wb, jobs):
    assert effects(wb.apply(jobs)) == {"a": "created", "b": "created"}
    wb.apply(jobs / "more", message("by-dict", workspace=str(jobs)))
    (jobs / "a.toml").rename(jobs / "renamed.toml")
    (jobs / "b.md").unlink()

    assert effects(wb.apply(jobs)) == {"a": "unchanged"}
    assert effects(wb.apply("jobs/../jobs", prune=True)) == {"a": "unchanged", "b": "deleted"}
    assert [each.id for each in wb.list()] == ["a", "by-dict", "c"]


def test_a_file_that_is_broken_is_an_error_and_not_gone(wb, jobs):
    wb.apply(jobs)
    (jobs / "b.md").write_text("")

    with pytest.raises(BadInput, match=r"b\.md has no front matter"):
        wb.apply(jobs, prune=True)
    with pytest.raises(BadInput, match="Only a folder"):
        wb.apply(jobs / "a.toml", prune=True)
    with pytest.raises(BadInput, match="no automation in"):
        wb.apply(jobs.parent)
    assert len(wb.list()) == 2


def test_a_dry_run_shows_the_difference_and_changes_nothing(wb, cli, jobs):
    write_toml(jobs / "same.toml", message("same"))
    wb.apply(jobs)
    before = wb.list(), wb.audit()
    write_toml(jobs / "a.toml", message("a", message="Goodbye."))
    write_toml(jobs / "new.toml", message("new"))
    (jobs / "b.md").unlink()

    shown = cli("apply jobs --dry-run --prune").out

    assert "-message       Hello.\n  +message       Goodbye." in shown
    for line in ("a: would be updated", "new: would be created", "b: would be deleted"):
        assert line in shown
    assert "same: would be unchanged (version 1)\nb: " in shown
    assert (wb.list(), wb.audit()) == before


def test_an_id_of_another_workspace_is_refused_but_its_own_file_may_move_it(wb, jobs):
    wb.apply(jobs / "a.toml")
    namesake = write_toml(jobs / "more" / "a.toml", message("a"))

    with pytest.raises(BadInput, match=f"automation in {jobs}.*watchbill delete a"):
        wb.apply(namesake)

    assert wb.apply(write_toml(jobs / "a.toml", message("a", workspace="..")))[0].version == 2
    wb.delete("a")
    assert wb.apply(namesake)[0].effect == "created"


def test_apply_says_what_it_understood(cli, jobs):
    write_toml(jobs / "a.toml", message("a", schedule="0 10 1-7 * 1"))

    shown = cli("apply jobs").out

    assert "At 09:00 every day" in shown
    assert "No time of day was given, so it is 09:00" in shown
    assert 'does not mean "first Monday"' in shown


@pytest.mark.parametrize(
    ("schedule", "budget", "due"),
    [
        ("every 5m", "shared", "288 times per 1d"),
        ("hourly Europe/Berlin", "shared", None),
        ("weekdays at 8:00", {"runs": 5, "per": "1w"}, None),
        ("weekdays at 8:00", {"runs": 22, "per": "month"}, "23 times per month"),
        ("every 1m between 8:00 and 8:10", {"runs": 10, "per": "1h"}, None),
        ("* 3 1 7 *", "shared", "60 times per 1d"),
    ],
)
def test_apply_says_when_a_schedule_will_outrun_its_budget(wb, schedule, budget, due):
    (applied,) = wb.apply(message(schedule=schedule, budget=budget))

    assert [due in note for note in applied.notes] == ([True] if due else [])


def test_schedules_that_share_a_budget_outrun_it_together(wb):
    wb.apply(message("a", budget="shared"))

    (note,) = wb.apply(message("b", every="12h", budget="shared"))[0].notes

    assert "With 1 more on the same budget, it is due up to 26 times" in note


def test_promote_says_so_too_and_gives_a_budget_to_a_file_that_had_none(wb, cli):
    run = wb.run(message(schedule=None, budget=None))
    wb.verdict(run.run_id, "achieved")

    shown = cli("promote --every 5m", run.run_id).out

    assert "shared (24 runs per 1d)" in shown
    assert "will outrun its budget" in shown
