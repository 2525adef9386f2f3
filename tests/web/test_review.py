"""Reviewing a run's work, by the console's forms and by the API."""

import pytest

from tests.support.model_server import call, say
from tests.support.repositories import write
from tests.web.test_pages import words
from tests.web.work import BROKEN, FIXED, writes
from watchbill.changes.diffs import FileDiff
from watchbill.web import patches


@pytest.mark.slow
def test_unverified_work_shows_its_check_first_and_lands_only_when_the_owner_says_so(
    wb, shop, callers, api
):
    run, owner = shop.cheat(), callers.bearer()
    (proposal,) = wb.pending()
    path, form = f"/review/{run.run_id}", {"digest": proposal.digest, "waiting_calls": 0}

    assert f'href="{path}"' in owner.get("/").text
    shown = words(owner.get(f"/proposals/{proposal.id}"))
    assert "Made the <b>check</b> pass again." in shown
    assert "With the original check filesFails" in shown
    assert shown.index("The check depends on this file") < shown.index("<b>Hi</b>\\u202e")
    assert "watchbill " not in shown.partition("Review")[2]
    assert wb.inbox(unread_only=True) == []
    diff = api.get(f"runs/{run.run_id}/diff").json()
    assert [each["path"] for each in diff] == ["check.sh", "about.txt"]

    assert owner.post(f"{path}/approve", data=form).status_code == 409
    assert api.post(f"runs/{run.run_id}/approve").json()["error"]["code"] == "unverified"
    write(shop.folder, {"about.txt": "mine\n"})
    assert api.post(f"runs/{run.run_id}/approve", json={"unverified": True}).status_code == 409
    write(shop.folder, {"about.txt": None})
    for _ in range(2):
        landed = owner.post(f"{path}/approve", data=form | {"unverified": "true"})
        assert "Merged into main" in words(landed)
    assert "Rejected" not in words(owner.post(f"{path}/reject"))
    assert wb.standing(run.run_id).revision == 1

    assert api.post(f"runs/{run.run_id}/undo").json()["files"] == ["about.txt", "check.sh"]
    assert owner.post(f"{path}/undo").status_code == 409
    assert "Undone on main" in words(owner.get(path))


def test_an_approval_sent_twice_does_not_make_the_calls_that_a_failed_one_held_back(
    wb, shop, callers, api
):
    files = dict.fromkeys(("a", "invoices.py/impossible", "c", "d"), "x")
    run = shop.run(writes(files), isolate=None, hold=["write_file"])
    owner, made = callers.bearer(), lambda: {path.name for path in shop.folder.glob("?")}

    for _ in range(2):
        form = {"waiting_calls": 4, "leave_out": ["1"]}
        shown = words(owner.post(f"/review/{run.run_id}/approve", data=form))
        assert (made(), "A held call did not succeed" in shown, shown.count("Leave out ")) == (
            set(),
            True,
            3,
        )
    (proposal,) = wb.pending()
    for repeat in (f"runs/{run.run_id}/approve", f"proposals/{proposal.id}/approve"):
        api.post(repeat, json={"digest": proposal.digest}).raise_for_status()
        assert made() == set()
    api.post(f"runs/{run.run_id}/approve", json={"waiting_calls": 2, "leave_out": [4]})

    assert made() == {"c"}


@pytest.mark.parametrize("is_applied", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_asking_for_changes_queues_one_run_that_takes_the_work_over(
    wb, shop, model, api, is_applied
):
    run = shop.run()
    if is_applied:
        wb.apply(shop.job())
    model.script(writes({"NEWS": "Fixed.\n"}), say("Added a line to the news."))
    asked = {"json": {"message": "Add it to NEWS."}, "headers": {"idempotency-key": "k"}}

    (later,) = {api.post(f"runs/{run.run_id}/continue", **asked).json()["run_id"] for _ in "12"}
    (follow_up,) = api.get(f"runs/{run.run_id}/review").json()["follow_ups"]
    wb.drain()

    assert (follow_up["run"]["run_id"], follow_up["said"]) == (later, "Add it to NEWS.")
    assert "Add it to NEWS." in model.requests[-1].prompt
    assert [each.run_id for each in wb.pending()] == [later]
    assert [each.path for each in wb.diff(later)] == ["NEWS", "invoices.py"]
    assert api.get(f"runs/{later}/review").json()["cost"] > run.usage.cost
    rejected = api.post(f"runs/{later}/reject", json={"reason": "No."}).json()
    assert (rejected["state"], rejected["reason"]) == ("rejected", "No.")
    granted = [each.detail for each in wb.audit() if each.action == "grant"]
    assert any("background" in each for each in granted) == is_applied


@pytest.mark.slow
def test_a_runbooks_work_is_sent_back_and_still_held_to_its_checks(wb, shop, model, api, callers):
    key = shop.finish_a_runbook()
    inbox = words(callers.bearer().get("/inbox"))
    assert ("Review its work" in inbox, "watchbill approve" in inbox) == (True, False)
    model.script(writes({"app.txt": "bad again\n"}), say("Changed it."))
    failed = api.post(f"runs/{key}/continue", json={"message": "Reword it."}).json()["run_id"]
    wb.drain()

    assert wb.result(failed).diagnostic.code == "verify-failed"
    assert all(x in model.requests[0].prompt for x in ("app.txt says good.", "Reword it."))
    assert [each.run_id for each in wb.pending()] == [key]
    assert "It left work, which you can" in words(callers.bearer().get(f"/runs/{failed}"))

    model.script(writes({"NEWS": "It is good.\n"}), say("Added the news."))
    later = wb.run(continues=key[:8], say="Add it to NEWS.")

    assert later.verification.summary == "failed before, passes now"
    assert [each.run_id for each in wb.pending()] == [later.run_id]
    wb.approve(later.run_id)
    app = shop.folder.with_name("app")
    assert [(app / name).read_text() for name in ("app.txt", "NEWS")] == ["good\n", "It is good.\n"]


def test_work_in_place_can_be_read_and_undone_and_a_dry_run_only_read(wb, shop, model, callers):
    run, owner = shop.run(isolate=None), callers.bearer()

    assert "Its work waits for your decision" in words(owner.get(f"/runs/{run.run_id}"))
    shown = words(owner.get(f"/review/{run.run_id}"))
    assert ("already made" in shown, "+ 50) // 100" in shown, "Approve" in shown) == (1, 1, 1)
    assert (shop.folder / "invoices.py").read_text() == FIXED
    undone = owner.post(f"/review/{run.run_id}/undo", data={"reason": "Not now"})
    assert "Undone. “Not now”" in words(undone)
    assert (shop.folder / "invoices.py").read_text() == BROKEN

    model.script(call(("write_file", {"path": "new.txt", "content": "fresh\n"})), say("Done."))
    dry = wb.run(shop.job(), dry_run=True)
    assert "would have changed new.txt New+1 fresh" in words(owner.get(f"/runs/{dry.run_id}"))


@pytest.mark.parametrize(
    ("patch", "lines"),
    [
        (
            "--- a/f\n+++ b/f\n@@ -7,2 +9,2 @@ def f():\n a\r\n--- b\r\n+++ c\r\n",
            ["@None ⋯ def f():", " 9 a", "-8 -- b", "+10 ++ c"],
        ),
        ("@@ -1 +1 @@\n-a\n+a\r\n", ["-1 a", "+1 a\r"]),
        ("old mode 100644\nnew mode 100755\n", ["@None It was made executable."]),
        ("Binary files a/f and b/f differ\n", ["@None It is not text."]),
    ],
)
def test_a_patch_becomes_numbered_lines(patch, lines):
    known = {"path": "f", "old_path": "f", "status": "changed", "added": 0, "removed": 0}
    file = FileDiff(**known, is_check=False, is_cut=False, patch=f"diff --git a/f b/f\n{patch}")

    assert [f"{x.sign}{x.number} {x.text}" for x in patches.patch_lines(file)] == lines
