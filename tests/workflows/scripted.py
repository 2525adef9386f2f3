"""A workspace with three materials, and a scripted model that writes a sound brief of them."""

import asyncio
import json
import re
from uuid import uuid4

from tests.support.model_server import say
from watchbill.agents.journal import Journal, NoLedger
from watchbill.agents.resolve import resolve_agent
from watchbill.agents.runners import Runners
from watchbill.base.cancel import CancelSignal
from watchbill.base.secrets import Secrets
from watchbill.config import load_config
from watchbill.workflows.programs.registry import find_workflow
from watchbill.workflows.running.calls import ModelAccess
from watchbill.workflows.running.execution import Execution, RunRequest

TEXTS = {
    "alpha.md": "# Alpha\n\nAlpha costs 12 euros\na month.\n\nIt worked in three test cases.\n",
    "beta.md": "# Beta\n\nBeta is free of charge.\n",
    "gamma.txt": "Gamma costs 1,200 euros a year.\n",
}


def fact(paragraph, quote):
    return {"paragraphId": paragraph, "quote": quote, "statement": f"It says: {quote}"}


def finding(text, *evidence, kind="fact"):
    return {"kind": kind, "text": text, "evidenceIds": list(evidence)}


def report(**changes):
    return {
        "title": "Plans compared",
        "conclusions": [finding("Alpha costs 12 euros a month.", "e1")],
        "dimensions": [
            {"name": "cost", "findings": [finding("Alpha is paid monthly.", "e1")]},
            {"name": "risk", "findings": [finding("Ask for more tests.", kind="recommendation")]},
        ],
        **changes,
    }


def kind_of(request):
    """Which task a request is, by the schema that came with it."""
    if '"paragraphId"' in request.text:
        return "extract"
    return "synthesise" if '"conclusions"' in request.text else "review"


class ScriptedWorkflows:
    """Each of `facts`, `report` and `labels` may hold a step of the server's in place of data."""

    def __init__(self, home, model, workspace):
        self.home = home
        self.model = model
        self.workspace = workspace
        self.cancel = CancelSignal()
        self.facts = {
            "Alpha costs": [
                fact("p2", "Alpha costs 12 euros a month."),
                fact("p3", "It worked in three test cases."),
            ],
            "Beta is": [fact("p2", "Beta is free of charge.")],
            "Gamma costs": [fact("p1", "Gamma costs 1,200 euros a year.")],
        }
        self.report = report()
        self.labels = []
        self.inputs = {
            "topic": "Which plan?",
            "materials": list(TEXTS),
            "dimensions": ["cost", "risk"],
        }
        workspace.mkdir()
        for name, text in TEXTS.items():
            (workspace / name).write_text(text)
        self.configure()
        model.script(self._answer)

    def configure(self, more=""):
        lab = f'[providers.lab]\nbase_url = "{self.model.url}"\n{more}'
        file = self.home.config_file
        database = "".join(
            re.findall(r"\Adatabase = .*\n", file.read_text() if file.exists() else "")
        )
        file.write_text(f'{database}default_model = "lab:scripted"\n{lab}')

    @property
    def asked(self):
        return [kind_of(request) for request in self.model.requests]

    def run(self, **options):
        return asyncio.run(self.perform(**options))

    async def perform(self, *, listener=None, after_closing=None, caps=None, **options):
        agent = resolve_agent(load_config(self.home))
        runners = Runners(self.home)
        secrets = Secrets.load(self.home)
        journal = Journal(NoLedger(), secrets)
        access = ModelAccess(agent, runners.get(agent), secrets, journal, **(caps or {}))
        workflow = find_workflow(options.pop("workflow", "source-brief"))
        request = RunRequest(
            run_id=uuid4().hex, inputs=self.inputs, workspace=self.workspace, **options
        )

        async def clean_up():
            await runners.close()
            if after_closing:
                await after_closing()

        execution = Execution(self.home, workflow, request, access, self.cancel)
        return await execution.settle(listener, clean_up)

    def _answer(self, request):
        match kind_of(request):
            case "extract":
                facts = next(facts for mark, facts in self.facts.items() if mark in request.prompt)
                answer = {"facts": facts} if isinstance(facts, list) else facts
            case "synthesise":
                answer = self.report
            case _:
                answer = {"labels": self.labels} if isinstance(self.labels, list) else self.labels
        return say(json.dumps(answer)) if isinstance(answer, dict) else answer
