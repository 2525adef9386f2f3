"""What a run is given, and that nothing which a model can write gives more."""

import sys
from pathlib import Path

import pytest

from tests.sandbox.scene import git, put
from tests.support.automations import provider
from tests.support.model_server import call, say
from watchbill.config.sandbox import Allowed
from watchbill.sandbox.planning import plan, settle
from watchbill.sandbox.reach import Access, Rule


@pytest.fixture
def access(workspace, home, account):
    def of(path, allowed=None, **options):
        return plan(allowed or Allowed(), workspace, home, **options).access(workspace / path)

    return of


def test_what_the_owners_git_would_run_is_read_only_wherever_it_lies(access, workspace):
    git("init", "--quiet")
    git("init", "--quiet", "nested")
    git("config", "core.hooksPath", "tools/hooks")
    git("config", "include.path", "../shared.gitconfig")
    (workspace / ".git/hooks").mkdir(exist_ok=True)
    (workspace / ".git/hooks/pre-push").symlink_to(put(workspace / "push.sh"))
    put(workspace / "job.md", "\ufeff---\r\nschedule: daily\r\n---\r\nGo.")
    kept = ["tools/hooks/x", "shared.gitconfig", "push.sh", "nested/.git/config", ".git/commondir"]

    assert {access(name) for name in (*kept, "job.md")} == {"read"}
    assert {access(name) for name in ("tools/other", ".git/index", "README.md")} == {"write"}


def test_job_files_their_prompts_and_the_scripts_of_a_poll_are_read_only(
    wb, model, configure, workspace
):
    configure(provider(model))
    kept = {
        "news.sh": "echo 1",
        "prompts/task.txt": "Go.",
        "job.md": "---\non:\n  poll: sh news.sh\n  poll_every: 1h\ntools: [write_file]\n"
        "model: lab:m\nprompt_file: prompts/task.txt\n---\n",
        "jobs/by-hand.md": "---\nmodel: lab:m\n---\nGo.",
    }
    for name, text in kept.items():
        put(workspace / name, text)
    writes = [("write_file", {"path": name, "content": "x"}) for name in (*kept, "notes.md")]
    model.script(call(*writes), say("Done."))

    run = wb.run(workspace / "job.md")

    assert run.status == "succeeded", run.diagnostic

    assert {name: (workspace / name).read_text() for name in kept} == kept
    assert (workspace / "notes.md").read_text() == "x"


def test_closing_a_folder_gets_nothing_past_the_rules(backend, confined, workspace):
    """Root can open any folder, so only the run as an ordinary user can fail."""
    put(workspace / "deep/.env", "<key>")

    confined("chmod 0 deep; echo x > .envrc; chmod 500 .")
    done = confined("chmod 700 . deep; cat deep/.env")

    assert (done.stdout, (workspace / ".envrc").exists()) == ("", False)


def test_a_repository_that_holds_the_account_or_none_of_the_workspace_is_not_given(
    access, workspace, tmp_path, monkeypatch
):
    git("init", "--quiet", str(tmp_path))
    git("add", str(put(workspace / "tracked")))
    assert access(tmp_path / ".git/HEAD") == "hidden"

    monkeypatch.setenv("HOME", "/nonexistent")
    assert access(tmp_path / ".git/HEAD") == "write"

    git("rm", "--quiet", "--cached", "tracked")
    assert access(tmp_path / ".git/HEAD") == "hidden"


def test_an_environment_leads_only_to_a_real_python(access, workspace, account):
    private = put(account / "private/bin/key")
    put(workspace / "forged/pyvenv.cfg", f"home = {private.parent}\n")
    put(workspace / ".venv/pyvenv.cfg", f"home = {sys.base_prefix}/bin\n")

    assert (access(private), access(Path(sys.base_prefix, "lib").resolve())) == ("hidden", "read")


def test_the_owners_certificate_authorities_are_given_unless_a_key_is_among_them(
    confined, account, monkeypatch
):
    public = "-----BEGIN CERTIFICATE-----\n"
    both = put(account / "both.pem", f"{public}-----BEGIN PRIVATE KEY-----\n")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(put(account / "company.pem", public)))
    monkeypatch.setenv("SSL_CERT_FILE", str(both))

    assert confined(f'cat "$REQUESTS_CA_BUNDLE" {both}').stdout == public


def test_a_git_file_leads_only_to_a_repository_that_points_back(access, workspace, account):
    git("init", "--quiet", str(account / "other"))
    git("commit", "--quiet", "--allow-empty", "--message", "Start", cwd=account / "other")
    put(workspace / ".git", f"gitdir: {account}/other/.git\n")
    assert access(account / "other/.git/HEAD") == "hidden"

    (workspace / ".git").unlink()
    git("worktree", "add", "--quiet", str(workspace), cwd=account / "other")
    names = (".git/objects", ".git/config", "source.py")
    assert [access(account / "other" / name) for name in names] == ["write", "read", "hidden"]


def test_an_allowed_path_that_has_become_a_link_gives_nothing(access, workspace, account):
    (workspace / "out").mkdir()
    allowed = settle(Allowed(write=["out"]), workspace)
    (workspace / "out").rmdir()
    (workspace / "out").symlink_to(account)

    assert access(account / "file", allowed) == "hidden"


def test_a_workspace_that_holds_the_account_leaves_out_its_keys_and_the_home(
    backend, confined, tmp_path, account, home
):
    for path in (account / ".ssh/id", home.secrets_file, account / "letter", account / ".bashrc"):
        put(path, f"<{path.name}>")
    reach = plan(Allowed(), tmp_path, home)

    done = confined("cd account; cat .ssh/id ../home/* letter; echo > .bashrc", reach=reach)

    assert (done.stdout, (account / ".bashrc").read_text()) == ("<letter>", "<.bashrc>")


def test_a_folder_can_be_mounted_over_another_with_an_overlay_on_top(
    backend, confined, workspace, home, tmp_path
):
    if backend != "bubblewrap":
        pytest.skip("It has no mounts.")
    checkout = tmp_path / "checkout"
    put(checkout / "source", "owner's ")
    put(checkout / ".venv/package", "installed ")
    put(workspace / "source", "branch's ")
    reach = plan(Allowed(), workspace, home, worktree=workspace).mounted(workspace, checkout)

    done = confined(
        "echo more >> .venv/package",
        f"cat {checkout}/source .venv/package",
        reach=reach.adding(Rule(checkout / ".venv", Access.OVERLAY)),
    )

    assert done.stdout.startswith("branch's installed ")
    assert (checkout / ".venv/package").read_text() == "installed "
