"""A home with something of everything in it, made by the real operations and a scripted model."""

import itertools
from datetime import timedelta

from tests.runbooks.project import M1, M2, Project
from tests.support.automations import message, provider
from tests.support.model_server import ModelServer, call, fail, say
from tests.support.receiver import HANG_UP, Receiver
from tests.workflows.scripted import ScriptedWorkflows, finding, report
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.operations.agent import AgentOperations
from watchbill.learning.goals import events
from watchbill.learning.goals import owner as goals
from watchbill.learning.guidance import advice, candidates
from watchbill.learning.preferences import owner as preferences
from watchbill.recovery import owner as recovery

LISTS = (
    *("/", "/proposals", "/inbox", "/automations", "/runs", "/runbooks", "/briefs", "/guidance"),
    *("/preferences", "/goals", "/health", "/incidents", "/deliveries", "/recovery", "/audit"),
)
DIGEST = """\
**Two pull requests wait for your review**, and CI on `main` is green.

| Pull request | Waiting | Size |
|---|---|--:|
| Retry uploads after a 503 | 2 days | +84 |
| Drop Python 3.10 | 5 hours | −212 |
"""
LOGS = "The payment worker restarted **3 times** after 02:10, each time on `pool exhausted`."
OPTIONS = [
    {"id": "keep", "summary": "Keep the old column for one release, and write to both."},
    {
        "id": "drop",
        "summary": "Drop it now, and migrate the two reports as well.",
        "plan": {"plan_summary": "Move the amounts to cents, and port both reports."},
    },
]


def settings(model):
    prices = "[providers.lab.prices.m]\ninput = 3\noutput = 15\n"
    keyless = f'[providers.paid]\nbase_url = "{model.url}"\napi_key_env = "PAID_KEY"\n'
    return provider(model) + prices + keyless + '[budgets.shared]\nruns = 24\nper = "1d"\n'


def propose(wb, workspace, id="release-notes", prompt="Draft release notes from this week."):
    agent = AgentOperations(wb._engine, Scope(str(workspace), "default"))
    schedule = {"cron": "0 16 * * 5", "timezone": "UTC"}
    return agent.propose(
        automation_id=id, name=None, prompt=prompt, message=None, schedule=schedule, tools=[]
    )


def pause_a_runbook(wb, folder):
    project = Project(wb._assembly.instance, folder)
    project.use("cents")
    project.begin(
        title="Store money as integer cents",
        desired_effect="No amount is a float any more, and every invoice totals as before.",
        plan_summary="Add a column for cents, fill it, and switch the readers.",
        milestones=[
            M1 | {"title": "Add and fill the column", "expected_outcome": "Every row has cents."},
            M2 | {"title": "Switch the readers", "expected_outcome": "Nothing reads the float."},
            {"id": "M3", "title": "Clean up", "expected_outcome": "The old code is gone."},
        ],
    )
    project.checkpoint(next="M2", outcome="Filled 41,200 rows.")
    project.pause(reason="The fixtures are out of date.", options=OPTIONS[1:])
    project.resume("drop")
    project.pause(
        reason="Two finance reports still read invoices.amount directly.",
        question="May the old column go in this release?",
        options=[OPTIONS[0], {"id": "drop", "summary": OPTIONS[1]["summary"]}],
        recommendation="keep",
    )
    return project


def write_a_brief(home, folder):
    before = home.config_file.read_text()
    with ModelServer() as model:
        scripted = ScriptedWorkflows(home, model, folder)
        cheapest = finding("Beta is the cheapest, and Gamma costs 100 euros a month.", "e3", "e4")
        scripted.report = report(
            conclusions=[finding("Alpha costs 12 euros a month.", "e1"), cheapest]
        )
        run = scripted.run().run
    home.config_file.write_text(before)
    return run


def _automations(workspace):
    def agent(id, name, cron, prompt, **more):
        schedule = {"cron": cron, "timezone": "UTC"}
        common = {"id": id, "name": name, "prompt": prompt, "schedule": schedule}
        return common | {"workspace": str(workspace), "budget": "shared"} | more

    hourly = {"budget": {"runs": 30, "per": "1d"}, "suppress_exact": ["ALL_CLEAR"]}
    return [
        agent("log-watch", "Log watch", "20 * * * *", "Which log lines need attention?", **hourly),
        agent("digest", "Morning digest", "0 7 * * *", "Sum up the news.", tools=["read_file"]),
        agent("triage", "Issue triage", "40 */4 * * *", "Label the new issues."),
        agent("advisories", "Security advisories", "0 5 * * *", "Check them.", model="paid:m"),
        {
            "id": "stand-up",
            "message": "站会十分钟后开始。",
            "schedule": {"cron": "50 9 * * *", "timezone": "UTC"},
            "workspace": str(workspace),
            "budget": "shared",
        },
    ]


def _script(clock):
    numbers = itertools.count()

    def answer(request):
        number = next(numbers)
        clock.jump_to((clock.now() + timedelta(seconds=2 + number * 7 % 9)).isoformat())
        usage = (2400 + 310 * (number % 5), 180)
        if "Sum up" in request.prompt and not request.tool_results:
            return call(("read_file", {"path": "news.md"}), usage=usage)
        if "Sum up" in request.prompt:
            return say(DIGEST, usage)
        if "Label" in request.prompt:
            return say("Labelled 4 issues. One may be a regression.", usage)
        hour = clock.now().hour
        return fail(503) if hour == 21 else say(LOGS if hour == 6 else "ALL_CLEAR", usage)

    return answer


def fill(wb, home, configure, clock, model, folder, *, hours):
    """Live through some hours. Returns the path of a page of each kind."""
    workspace = folder / "shop"
    workspace.mkdir()
    (workspace / "news.md").write_text("Two pull requests are open.\n")
    configure('default_model = "lab:m"\n' + settings(model))
    model.script(_script(clock))
    wb.apply(*_automations(workspace))
    end = clock.now() + timedelta(hours=hours)
    while (due := wb.health().scheduler.next_due_at) < end:
        clock.jump_to(due.isoformat())
        wb.drain()
        if end - due > timedelta(hours=2):
            wb.mark_all_read()
    clock.jump_to(end.isoformat())

    _learn(wb, workspace)
    recovery.enable(wb._engine, workspace=workspace, every="6h")
    project = pause_a_runbook(wb, folder / "billing")
    return {
        "automation": "/automations/log-watch",
        "recipes": "/new",
        "editor": "/editor?id=log-watch",
        "search": "/search?q=log",
        "stopped-automation": "/automations/advisories",
        "run": f"/runs/{wb.history('digest')[0].run_id}",
        "failed-run": f"/runs/{wb.history('advisories')[0].run_id}",
        "proposal": f"/proposals/{propose(wb, workspace).id}",
        "runbook": f"/runbooks/{project.handle.key}",
        "brief": f"/briefs/{write_a_brief(home, folder / 'plans').run_id}",
    }


def make_trouble(wb, home, workspace):
    """Block a queue, and leave three messages unsent. Returns the paths of the waiting work."""
    with Receiver() as receiver:
        receiver.script(400, HANG_UP)
        home.config_file.write_text(
            f'{home.config_file.read_text()}[channels.ops]\nwebhook = "{receiver.url}"\n'
            '[temporal]\naddress = "127.0.0.1:1"\napi_key_env = "TEMPORAL_KEY"\n'
        )
        for name in ("backup-report", "disk-space", "on-call"):
            wb.run(message(name, deliver_to="ops", workspace=str(workspace)))
        wb.apply(message("embeddings", queue="gpu", workspace=str(workspace)))
        wb.drain()
    return {
        "blocked-automation": "/automations/embeddings",
        "blocked-run": f"/runs/{wb.history('embeddings')[0].run_id}",
    }


def _learn(wb, workspace):
    unread = {each.about for each in wb.inbox(unread_only=True)}
    for name in ("triage", "log-watch"):
        runs = [run for run in wb.history(name, limit=8) if run.run_id not in unread]
        for run, verdict in zip(runs, itertools.cycle(["not-achieved", "achieved"])):
            wb.verdict(run.run_id, verdict)
    with wb._ledger.read() as tx:
        needing = candidates.listed(tx)
    for candidate in needing[1:]:
        filed = advice.propose(wb._engine, candidate.automation_id, "Name each issue by its title.")
        wb.approve(filed.id)
    for each in wb.inbox(unread_only=True):
        if each.kind == "notice":
            wb.read_message(each.id)
    with wb._engine.write() as ctx:
        preferences.choose(ctx, Scope(str(workspace), "default"), "verbosity=concise")
    goals.add(wb._engine, "renewal", "Renew the certificate.", deadline="7d", workspace=workspace)
    events.notify(wb._engine, "renewal", "It expires in 14 days.")
