"""Pushing a run's branch, and its pull request. The base branch is never pushed.

All of it happens outside the sandbox, as the owner. It happens once even across a crash: pushing
the same commit again changes nothing, and a pull request is looked for before one is opened.
"""

import re
import textwrap

from watchbill.base import git
from watchbill.base.credentials import scrub
from watchbill.base.errors import Refused
from watchbill.changes import store
from watchbill.changes.decisions import PullRequest, Push, WorkState
from watchbill.changes.landing import commits
from watchbill.changes.landing.code_hosts import CodeHost, RequestState
from watchbill.changes.landing.remotes import Remote
from watchbill.changes.landing.target import Target
from watchbill.changes.work import Work, trailers
from watchbill.config.automations import Land
from watchbill.policy import audit
from watchbill.review import notices
from watchbill.review.cases import WATCHBILL, Case

MERGED = "Its pull request was merged."

_NOT_WANTED = (WorkState.REJECTED, WorkState.DROPPED)
_LFS_POINTER = re.compile(r"^\+oid sha256:[0-9a-f]{64}$", re.MULTILINE)


def publish(case: Case) -> None:
    work, push = case.work, case.held.progress.push
    if not (push and push.is_done):
        push = _push(case)
    if work.land is Land.PULL_REQUEST and not case.held.progress.pull_request:
        host, base = _host(case), case.target.name
        found = host.find(push.branch) or host.open(
            push.branch, base, scrub(work.title), _body(work)
        )
        request = PullRequest(number=found.number, url=found.url)
        _record(case, "pull-request", f"Its pull request is {found.url}", pull_request=request)


def ask_remote(case: Case) -> None:
    """Notice what was decided there."""
    if request := case.held.progress.pull_request:
        state = _host(case).get(request.number).state
        if state is RequestState.MERGED:
            case.settle(WorkState.LANDED, MERGED)
        elif state is RequestState.CLOSED:
            case.settle(WorkState.REJECTED, "Its pull request was closed.")
    elif case.work.branch and case.target.remote:
        fetch_base(case)
        case.catch_up()


def fetch_base(case: Case) -> None:
    if case.target.remote:
        _remote(case).fetch(case.target.name)


def merge(case: Case) -> None:
    request, host = case.held.progress.pull_request, _host(case)
    assert request is not None
    if host.get(request.number).head != case.change.after:
        raise altered(f"of {request.url}")
    host.merge(request.number, case.change.after)


def withdraw(case: Case) -> None:
    """Remove what is no longer wanted there. A branch that was merged only here stays."""
    progress, is_rejected = case.held.progress, case.held.state in _NOT_WANTED
    assert progress.push is not None
    if is_rejected and case.work.land is Land.PULL_REQUEST:
        host, known = _host(case), progress.pull_request
        found = host.get(known.number) if known else host.find(progress.push.branch)
        if found and found.state is RequestState.OPEN:
            if case.held.state is WorkState.DROPPED and found.head != case.change.after:
                message = f"{found.url} stays open: it has commits that no run has taken over."
                raise Refused("branch-altered", message, "Carry them over, and close it.")
            host.close(found.number)
    if is_rejected or (progress.pull_request and _is_merged_there(case, progress.pull_request)):
        _remote(case).delete(progress.push.branch, case.change.after)


def altered(branch: str) -> Refused:
    message = f"The branch {branch} was altered after the run, so it is not what was verified."
    return Refused(
        "branch-altered", message, "Nothing was changed. Merge it by hand, or reject it."
    )


def _push(case: Case) -> Push:
    work, change, remote = case.work, case.change, _remote(case)
    assert work.branch is not None
    added = _added_lines(case)
    if case.engine.instance.secrets().redact(added) != added:
        message = "The work holds the value of one of your secrets, so it was not pushed."
        raise Refused("secret-in-work", message, "Reject it, or push it by hand.")
    remote.fetch(base := case.target.name)
    upstream = Target(case.repository, base, remote.name).upstream()
    if not (upstream and commits.includes(case.repository, upstream, change.before)):
        message = (
            f"The work began on commits that {remote.name}/{base} lacks, and would publish them."
        )
        remedy = f'Push {base} first, or set base = "{remote.name}/{base}".'
        raise Refused("base-not-pushed", message, remedy)
    if commits.holds(case.repository, upstream, change.before, change.after):
        message = f"{remote.name}/{base} has this change already, so it was not pushed."
        raise Refused("already-upstream", message, f"Pull {base}.")
    push = case.held.progress.push or Push(
        remote=remote.name, branch=remote.free_name(work.branch.name)
    )
    case.note(push=push)
    if _LFS_POINTER.search(added):
        remote.push_large_files(change.after)
    remote.push(change.after, push.branch)
    push = push.but(is_done=True)
    news = f"It was pushed to {push.remote} as {push.branch}." if work.land is Land.PUSH else ""
    _record(case, "push", news, push=push)
    return push


def _added_lines(case: Case) -> str:
    """Every commit goes, so one that a later commit corrects counts too."""
    showing = ("log", "-p", "-m", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
    shown = git.run(case.repository, *showing, f"{case.change.before}..{case.change.after}")
    lines = shown.decode(errors="replace").split("\n")
    return "\n".join(line for line in lines if line.startswith(("+", "    ")))


def _record(case: Case, action: str, news: str, **progress: object) -> None:
    definition = case.definition
    with case.writing() as ctx:
        store.note(ctx.tx, case.work.run_id, **progress)
        audit.record(ctx.tx, [audit.Event(WATCHBILL, action, f"run:{case.work.run_id}", "done")])
        if news:
            notices.tell(ctx, definition, case.work, action, news)


def _is_merged_there(case: Case, request: PullRequest) -> bool:
    return _host(case).get(request.number).state is RequestState.MERGED


def _body(work: Work) -> str:
    """As a block of code, in which a host acts on no mention and no `/merge`."""
    parts = [work.account, work.but(kept=None, calls=()).facts, trailers(work.job, work.run_id)]
    lines = scrub("\n\n".join(filter(None, parts))).splitlines()
    text = "\n".join(textwrap.fill(line, 100, drop_whitespace=False) for line in lines)
    fence = "`" * (3 + text.count("`" * 3) * 3)
    return f"{fence}text\n{text}\n{fence}\n"


def _remote(case: Case) -> Remote:
    instance, target = case.engine.instance, case.target
    hosts = instance.config.latest().code_hosts
    return Remote.of(case.repository, target.remote, target.branch, hosts, instance.secrets())


def _host(case: Case) -> CodeHost:
    return _remote(case).host
