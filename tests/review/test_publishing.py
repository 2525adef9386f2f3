import json
import uuid
from datetime import timedelta

import pytest

from tests.review.conftest import BROKEN, FIXED, Crash, crash_after, job, writes
from tests.support.automations import provider
from tests.support.commands import wait_until
from tests.support.gitea import PASSWORD, gitea  # noqa: F401
from tests.support.model_server import say
from tests.support.receiver import Answer, Receiver
from tests.support.repositories import commit, git, write
from watchbill import Refused
from watchbill.changes.landing.code_hosts import Gitea
from watchbill.changes.landing.remotes import Remote

TOKEN = "token-of-the-owner"
BY_REQUEST = {"land": "pull-request", "verify": "sh check.sh"}


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def origin(repo, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", repo, "origin.git")
    git(repo, "remote", "add", "origin", tmp_path / "origin.git")
    return tmp_path / "origin.git"


def branch_names(folder):
    return git(folder, "branch", "--format=%(refname:short)").split()


def later(wb, clock):
    clock.advance(timedelta(minutes=10))
    wb.drain()


def stored(home):
    return b"".join(path.read_bytes() for path in home.path.glob("ledger.db*"))


def test_a_verified_branch_is_pushed_once_across_a_crash_and_rejecting_removes_it(
    wb, repo, origin, fix, monkeypatch, clock
):
    base = git(origin, "rev-parse", "main")
    git(origin, "branch", "watchbill")
    crash_after(monkeypatch, Remote, "push")
    with pytest.raises(Crash):
        fix(land="push", base="origin/main")

    later(wb, clock)
    later(wb, clock)

    (waiting,) = wb.pending()
    name = waiting.work.branch.name.replace("/", "-")
    assert git(origin, "rev-parse", "main", name).split() == [base, waiting.work.branch.commit]
    assert sum(f"pushed to origin as {name}" in each.text for each in wb.inbox()) == 1

    wb.reject(waiting.id)
    assert branch_names(origin) == ["main", "watchbill"]


@pytest.mark.slow
def test_what_should_not_be_published_is_not(wb, repo, origin, fix, home, clock):
    home.secrets_file.write_text(f"DEPLOY_KEY={TOKEN}\n")
    failed = fix({"notes.txt": ""}, id="a", land="push", verify="sh check.sh")
    leaking = fix({"notes.txt": TOKEN}, id="b", land="push")
    commit(repo, {"private.txt": ""})
    early = fix(id="c", land="push")

    assert (failed.status, branch_names(origin)) == ("failed", ["main"])
    assert "one of your secrets" in leaking.decision.problem
    assert TOKEN not in wb.diff(leaking.run_id)[0].patch
    assert "commits that origin/main lacks" in early.decision.problem

    git(repo, "push", "--quiet", "origin", "main")
    wb.halt()
    later(wb, clock)
    assert branch_names(origin) == ["main"]
    wb.unhalt()
    later(wb, clock)
    assert branch_names(origin) == ["main", early.branch.name]
    assert sum("one of your secrets" in each.text for each in wb.inbox()) == 1

    git(origin, "update-ref", "refs/heads/main", early.branch.commit)
    later(wb, clock)
    assert wb.result(early.run_id).objective == "achieved"


def github(state, head):
    when = "2026-01-26T19:01:12Z" if state == "merged" else None
    facts = {"number": 7, "html_url": "https://host.example/7", "head": {"sha": head}}
    return facts | {"state": "open" if state == "open" else "closed", "merged_at": when}


def gitlab(state, head):
    facts = {"id": 9001, "iid": 7, "web_url": "https://host.example/7", "sha": head}
    return facts | {"state": "opened" if state == "open" else state}


@pytest.mark.parametrize("kind", ["github", "gitlab"])
@pytest.mark.slow
def test_github_and_gitlab_are_asked_as_they_document(
    wb, repo, origin, fix, configure, model, home, monkeypatch, clock, kind
):
    def answers(*bodies):
        host.requests.clear()
        host.script(*(b if b == 405 else Answer(200, body=json.dumps(b).encode()) for b in bodies))

    def asked():
        return [(each.method, each.path.removeprefix(top)) for each in host.requests]

    reply, top = {
        "github": (github, "/api/v3/repos/team/calc/pulls"),
        "gitlab": (gitlab, "/api/v4/projects/team%2Fcalc/merge_requests"),
    }[kind]
    # The remote has an address for ssh, whose program leads to the folder.
    write(origin.parent, {"ssh": f"#!/bin/sh\nfor last; do :; done\n${{last%% *}} {origin}\n"})
    monkeypatch.setenv("GIT_SSH", str(origin.parent / "ssh"))
    git(repo, "remote", "set-url", "origin", "git@code.invalid:team/calc.git")
    home.secrets_file.write_text(f"FORGE={TOKEN}\n")
    with Receiver() as host:
        settings = f'kind = "{kind}"\nurl = "http://{host.address}"\ntoken_env = "FORGE"\n'
        configure(f'{provider(model)}[code_hosts."Code.invalid"]\n{settings}')
        host.script(Answer(401, body=f"Bad credentials: {TOKEN}".encode()))
        run = fix(land="pull-request")
        name, head = run.branch.name, run.branch.commit
        assert "answered 401" in run.decision.problem

        answers([], reply("open", head), reply("open", head))
        later(wb, clock)
        finding, opening = host.requests[:2]
        own = {"github": ("head", "base", "body"), "gitlab": ("source_branch", "target_branch")}
        assert [opening.json[key] for key in own[kind][:2]] == [name, "main"]
        assert opening.json["body" if kind == "github" else "description"].startswith("```")
        assert finding.headers["authorization"] == f"Bearer {TOKEN}"
        assert f"{own[kind][0]}={'team%3A' * (kind == 'github')}watchbill%2Fjob" in finding.path
        assert wb.result(run.run_id).decision.words.startswith("Pull request: https://host.")

        answers(reply("open", "0" * 40), reply("open", "0" * 40))
        with pytest.raises(Refused, match="altered"):
            wb.approve(run.run_id)

        only_squash = [405] * (kind == "github")
        answers(*[reply("open", head)] * 2, *only_squash, {}, reply("merged", head))
        assert wb.approve(run.run_id).state == "approved"
        assert asked()[-2] == ("PUT", "/7/merge")
        how = {"merge_method": "squash"} if kind == "github" else {}
        assert host.requests[-2].json == {"sha": head} | how

        answers([], reply("open", head))
        other = fix({"notes.txt": ""}, land="pull-request")
        answers(*[reply("open", head)] * 2, reply("closed", head))
        wb.reject(other.run_id)
        closing = {
            "github": ("PATCH", "state", "closed"),
            "gitlab": ("PUT", "state_event", "close"),
        }
        assert (asked()[-1][0], *host.requests[-1].json.popitem()) == closing[kind]

    assert branch_names(origin) == ["main"]
    assert TOKEN.encode() not in stored(home)


@pytest.fixture
def project(gitea, repo):  # noqa: F811
    created = gitea.create(uuid.uuid4().hex)
    git(repo, "push", "--quiet", created.url_with_login, "main")
    wait_until(lambda: not created.api("GET", "")["empty"])
    return created


def requests(project):
    return project.api("GET", "pulls", state="all")


@pytest.mark.fleet
def test_gitea_gets_one_pull_request_across_a_crash_and_approving_merges_it(
    wb, repo, project, fix, home, monkeypatch, clock
):
    git(repo, "remote", "add", "origin", project.url)
    assert "GITEA_TOKEN" in fix(base="origin/main", **BY_REQUEST).diagnostic.remedy
    home.secrets_file.write_text(f"GITEA_TOKEN={project.server.token}\n")
    crash_after(monkeypatch, Gitea, "open")
    with pytest.raises(Crash):
        fix(base="origin/main", **BY_REQUEST)
    later(wb, clock)

    (request,), (waiting,) = requests(project), wb.pending()
    assert waiting.decision.pull_request.url == request["html_url"]
    assert request["title"] == "Fixed the sign in add.sh"
    assert "failed before, passes now" in request["body"]

    added = project.api("POST", "contents/forbidden", content="eAo=")
    with pytest.raises(Refused, match="has moved"):
        wb.approve(waiting.id)
    project.api("DELETE", "contents/forbidden", sha=added["content"]["sha"])
    assert "was merged" in wb.approve(waiting.id).decision.words

    assert requests(project)[0]["merged"]
    assert (repo / "add.sh").read_text() == FIXED
    assert git(repo, "ls-remote", "--heads", project.url_with_login).count("refs/") == 1
    assert "git push origin main" in wb.undo(waiting.run_id).words
    assert (repo / "add.sh").read_text() == BROKEN
    assert project.server.token.encode() not in stored(home)


@pytest.mark.fleet
def test_a_decision_on_gitea_counts_and_one_here_closes_its_request(
    wb, repo, project, fix, home, clock
):
    git(repo, "remote", "add", "origin", project.url_with_login)
    keys = {"land": "pull-request", "base": "origin/main"}
    runs = [fix({name: "new\n"}, **keys) for name in ("squashed", "closed", "rejected")]

    wait_until(lambda: project.api("GET", "pulls/1")["mergeable"])
    project.api("POST", "pulls/1/merge", Do="squash")
    project.api("PATCH", "pulls/2", state="closed")
    wb.reject(runs[2].run_id)
    later(wb, clock)

    objectives = [wb.result(run.run_id).objective for run in runs]
    assert objectives == ["achieved", "not-achieved", "not-achieved"]
    assert {each["state"] for each in requests(project)} == {"closed"}
    assert git(repo, "ls-remote", "--heads", "origin").count("refs/") == 1
    assert (wb.pending(), branch_names(repo)) == ([], ["main"])
    assert PASSWORD.encode() not in stored(home)


@pytest.mark.fleet
def test_a_request_that_a_reviewer_added_to_stays_open_when_its_run_is_continued(
    wb, repo, project, fix, model, clock
):
    git(repo, "remote", "add", "origin", project.url_with_login)
    keys = {"land": "pull-request", "base": "origin/main"}
    first = fix(**keys)
    project.api("POST", "contents/suggested", content="eAo=", branch=first.branch.name)
    model.script(writes({"more.txt": "x"}), say("Fixed the sign, and added more."))

    wb.run(job(tools=["write_file"], **keys), continues=first.run_id)

    assert [each["state"] for each in requests(project)] == ["open", "open"]
    later(wb, clock)
    assert sum("no run has taken over" in each.text for each in wb.inbox()) == 1

    project.api("POST", "branch_protections", rule_name="main", required_approvals=1)
    with pytest.raises(Refused, match="approvals") as refused:
        wb.approve(wb.pending()[0].id)
    assert "such as a review" in refused.value.remedy


@pytest.mark.fleet
def test_large_files_are_pushed_too_and_gits_stored_login_opens_the_request(
    wb, repo, project, fix, tmp_path
):
    git(repo, "remote", "add", "origin", project.url)
    git(repo, "config", "--global", "credential.helper", "store")
    write(tmp_path, {"owner/.git-credentials": project.url_with_login + "\n"})
    git(repo, "lfs", "install", "--skip-repo")
    commit(repo, {".gitattributes": "*.bin filter=lfs -text\n"})
    git(repo, "push", "--quiet", "origin", "main")

    run = fix({"model.bin": "weights\n"}, land="pull-request")

    assert run.decision.pull_request, run.decision.problem
    git(tmp_path, "clone", "--quiet", "--branch", run.branch.name, project.url, "clone")
    assert git(tmp_path / "clone", "show", "HEAD:model.bin").startswith("version ")
    assert (tmp_path / "clone/model.bin").read_text() == "weights\n"


def test_a_pushed_commit_message_holds_no_credential(wb, origin, model):
    model.script(writes({"add.sh": FIXED}), say("Fixed it, with API_TOKEN=a1B2c3D4e5F6"))

    wb.run(job(tools=["write_file"], land="push"))

    pushed = git(origin, "log", "--all", "--format=%B")
    assert ("API_TOKEN=[redacted credential]" in pushed, "a1B2" in pushed) == (True, False)
