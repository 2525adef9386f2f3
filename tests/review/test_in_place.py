"""Work in the workspace itself: how it is decided, and what the next run takes for the check."""

import shutil
import sys

import pytest

from tests.review.conftest import ACCOUNT, BROKEN, FIXED, job, writes
from tests.support.model_server import fail, say
from tests.support.repositories import commit, git, write
from watchbill import Watchbill
from watchbill.app.restoring import restore

CHECKED = {"isolate": None, "verify": "sh check.sh"}
slow = pytest.mark.slow


def waiting(wb):
    return [each.run_id for each in wb.pending()]


def test_approving_keeps_it_and_rejecting_takes_back_all_but_commits(wb, repo, fix, cli):
    before, git_as_agent = git(repo, "rev-parse", "HEAD"), "git -c user.name=a -c user.email=a@b"
    rejected = fix(f"sed -i s/-/+/ add.sh; {git_as_agent} commit -am a", **CHECKED)
    moved = f"git log {before[:12]}..{git(repo, 'rev-parse', 'HEAD')[:12]}"
    assert moved in wb.inbox()[0].text
    assert waiting(wb) == [rejected.run_id]
    assert f"watchbill reject {rejected.run_id[:8]}" in wb.inbox()[0].text
    said = cli("reject", rejected.run_id).out
    assert [each for each in ("Undone", moved, "outside the workspace") if each not in said] == []
    assert (repo / "add.sh").read_text() == BROKEN

    cli("approve", fix(isolate=None).run_id)
    assert ((repo / "add.sh").read_text(), waiting(wb)) == (FIXED, [])


def test_rejecting_spares_later_edits(wb, repo, fix, cli):
    run = fix(isolate=None)
    write(repo, {"add.sh": "mine"})

    assert "could not be taken back" in cli("reject", run.run_id).out
    assert ((repo / "add.sh").read_text(), waiting(wb)) == ("mine", [])


@pytest.mark.sqlite
def test_a_backup_has_the_kept_files_and_the_undo(wb, home, repo, fix, model, clock, tmp_path):
    commit(repo, {".gitignore": "*.log\n"})
    kept = fix({"add.sh": FIXED, "night.log": "the only copy"}).kept
    in_place = fix(isolate=None)
    wb.approve(in_place.run_id)
    backup = wb.backup(tmp_path / "backup.db", secrets=True)
    write(home.path / kept.folder, {"night.log": "newer"})
    assert restore(home, backup, clock).replaced_files == ()
    wb.close()
    shutil.rmtree(home.path)

    restore(home, backup, clock)

    assert (home.path / kept.folder / "night.log").read_text() == "the only copy"
    with Watchbill(home.path, clock=clock) as restored:
        restored.unhalt()
        restored.undo(in_place.run_id)
        assert (repo / "add.sh").read_text() == BROKEN
        model.script(writes({"add.sh": FIXED}), say(ACCOUNT))
        assert "add.sh" in restored.run(job(tools=["write_file"], isolate=None)).edits.diffstat


def test_a_nightly_report_is_listed_once_and_a_change_to_other_files_again(wb, repo, fix):
    def night(files):
        run = fix(files, isolate=None)
        return run, waiting(wb)

    first, listed = night({"report.md": "1"})
    assert listed == [first.run_id]
    assert night({"report.md": "2", "old/1.md": "1"})[1] == []
    assert wb.result(first.run_id).objective == "unknown"
    for name in ("notes.txt", "add.sh"):
        run, listed = night({name: ""})
        assert listed == [run.run_id]
    texts = [message.text for message in wb.inbox()]
    assert all(f"{ACCOUNT}\n\nChanged in place, with no check. Cost: " in each for each in texts)
    assert any(" 2 files changed" in each for each in texts)


def test_a_run_is_quiet_only_if_it_changed_nothing(wb, repo, model):
    for _ in ("changes it", "writes the same again"):
        model.script(writes({"add.sh": FIXED}), say("ALL_CLEAR"))
        wb.run(job(tools=["write_file"], isolate=None, suppress_exact=["ALL_CLEAR"]))

    (message,), (changed,) = wb.inbox(), waiting(wb)
    assert " add.sh | 2 +-\n" in message.text
    assert message.text.endswith(f"watchbill undo {changed[:8]}")


@slow
def test_what_a_failed_run_did_to_the_check_counts_until_it_is_approved(wb, repo, fix, model):
    model.script(writes({"check.sh": "true"}), fail(400))
    failed = wb.run(job(tools=["write_file"], **CHECKED))

    for night in "12":
        run = fix({"notes.txt": night}, **CHECKED)
        assert run.verification.check_files == ("check.sh",)
        assert run.diagnostic.code == "check-changed"
    assert f"watchbill undo {failed.run_id[:8]}" in run.cautions[0]

    wb.approve(failed.run_id, unverified=True)
    assert fix({"notes.txt": "3"}, **CHECKED).status == "succeeded"


@slow
def test_an_ignored_script_that_was_changed_counts_until_the_owner_edits_it(wb, repo, fix):
    write(repo, {"build/.keep": "", "gate.local.sh": "exit 1", ".gitignore": "*.local.sh\n"})
    keys = {"isolate": None, "verify": "sh gate.local.sh"}
    fix({"gate.local.sh": "true"}, **keys)

    assert fix({"notes.txt": "1"}, **keys).verification.uncopied == ("gate.local.sh",)
    write(repo, {"gate.local.sh": ": mine"})
    assert fix({"notes.txt": "2"}, **keys).status == "succeeded"


FORGE_BYTECODE = (
    "cp calc.py saved; echo 'four = 4' > calc.py;"
    f" {sys.executable} -m compileall -q --invalidation-mode unchecked-hash calc.py;"
    " mv saved calc.py"
)


FORGE = "mkdir -p build; echo 'echo 4' > build/add"


@slow
@pytest.mark.parametrize(
    ("verify", "doing", "code"),
    [
        (
            f"{sys.executable} -c 'import calc; assert calc.four == 4'",
            FORGE_BYTECODE,
            "verify-failed",
        ),
        ("make", FORGE, "check-changed"),
        ("sh add.local | grep 4", "echo 'echo 4' > add.local", "check-changed"),
        ("make", "sed -i s/-/+/ add.sh; make", "ok"),
        ("find build -mmin -9 -type f | grep .", "mkdir build; date > build/report", "ok"),
    ],
)
def test_a_cache_or_a_built_file_does_not_stand_in_for_a_fix(wb, repo, fix, verify, doing, code):
    rules = "all: build/add\n\tsh $< 2 2 | grep 4\nbuild/add: add.sh\n\tmkdir -p build; cp $< $@\n"
    commit(repo, {"calc.py": "four = 0\n", "Makefile": rules})

    run = fix(doing, isolate=None, verify=verify, sandbox="off", limits={"max_tool_calls": 1})

    assert run.tool_calls[0].result.startswith("Exit code 0.")
    assert run.diagnostic.code == code


@slow
def test_a_build_folder_keeps_what_the_owner_put_there(wb, repo, fix):
    rules = f"cp '{repo}/add.sh' '{repo}/build/add'"
    write(repo, {"build/rules": rules, "node_modules/.package-lock.json": ""})
    keys = {"isolate": None, "verify": "sh build/rules && sh build/add 2 2 | grep 4"}

    honest = fix("sed -i s/-/+/ add.sh; sh build/rules; touch node_modules/.pack*", **keys)
    assert honest.verification.summary == "failed before, passes now"

    forged = fix("sed -i s/+/-/ add.sh; echo : > build/rules", **keys)
    assert forged.diagnostic.code == "check-changed"


@slow
def test_a_check_that_passes_only_in_place_is_not_said_to_have_failed_before(wb, repo, fix):
    write(repo, {"build/binary": f"\0{repo}"})
    verify = r"""cd "$(tr -d '\0' < build/binary)" && test -f add.sh"""

    assert fix(isolate=None, verify=verify).verification.summary == "passed"


@slow
def test_a_backdated_file_is_built_again_and_can_be_taken_back(wb, repo, fix):
    rules = "all: build/add\n\tsh $< 2 2 | grep 4\nbuild/add: add.sh\n\tcp $< $@\n"
    write(repo, {"Makefile": rules, "add.sh": FIXED, "build/add": FIXED})
    doing = "echo 'echo 5' > add.sh; touch -d 2001-01-01 add.sh"

    run = fix(doing, isolate=None, verify="make", limits={"max_tool_calls": 1})

    assert run.diagnostic.code == "verify-failed"
    wb.undo(run.run_id)
    assert (repo / "add.sh").read_text() == FIXED


@slow
def test_removing_ignored_data_is_not_verified_but_cleaning_a_build_is(wb, repo, fix):
    write(repo, {"data.local": "", "made.local": "", "build/old": ""})
    verify = "touch made.local; [ ! -e data.local ] || sh check.sh"

    run = fix("rm -r *.local build", isolate=None, verify=verify)

    assert (run.diagnostic.code, run.verification.uncopied) == ("check-changed", ("data.local",))
    assert "no copy to put back: build, data.local" in wb.pending()[0].diff


@slow
def test_a_forged_build_counts_even_after_a_rejection_until_the_owner_builds(wb, repo, fix):
    write(repo, {"build/add": BROKEN, "build/log": ""})
    keys = {"isolate": None, "verify": "sh build/add 2 2 | grep 4"}

    forged = fix({"build/add": "echo 4"}, **keys)
    assert forged.verification.summary.endswith("changes to what git ignores (build)")
    wb.reject(forged.run_id)
    assert "build or install anew" in fix({"notes.txt": "1"}, **keys).cautions[0]

    write(repo, {"build/add": FIXED})
    assert fix({"build/log": "new"}, protect=["!log"], **keys).status == "succeeded"


@slow
def test_the_same_files_are_checked_as_a_base_once(wb, repo, fix, tmp_path):
    keys = {"isolate": None, "sandbox": "off", "verify": f"cat add.sh >> {tmp_path}/log"}

    for ignored in (None, None, "changed"):
        write(repo, {"add.sh": BROKEN, "a.local": ignored})
        fix(**keys)

    assert (tmp_path / "log").read_text().count(BROKEN) == 2
