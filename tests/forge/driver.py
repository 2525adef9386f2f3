"""The forge's commands, with a scripted model that triages tickets and lists actions."""

import json
import re
from pathlib import Path

from tests.support.automations import provider
from tests.support.model_server import say
from watchbill.forge.starters import from_template

OUTAGE = {"subject": "Down", "body": "Nobody can pay. Please hurry."}
QUESTION = {"subject": "Invoice", "body": "Where is my invoice?"}


def answer(request):
    if '"actions"' in request.text:
        sentences = re.findall(r"([A-Z]\w+) (will [^.]+\.)", request.prompt)
        actions = [
            {"quote": f"{who} {what}", "owner": who, "task": what, "priority": priority(what)}
            for who, what in sentences
        ]
        return say(json.dumps({"actions": actions}))
    if '"note"' in request.text:
        return say('{"note": "Payments are down."}')
    body = json.loads(re.search("^text: (.*)", request.prompt, re.M)[1])
    urgency = "urgent" if "pay" in body else "routine"
    return say(json.dumps({"quote": body.split(".")[0], "area": "billing", "urgency": urgency}))


def priority(task):
    return "high" if "today" in task else "normal"


def notes(text, name="notes"):
    return {"materials": [{"id": name, "title": name, "text": text}]}


class Forge:
    def __init__(self, cli, configure, model, home, workspace):
        self.cli = cli
        self.model = model
        self.home = home
        self.workspace = workspace
        self._configure = configure
        self.configure()
        model.script(answer)

    def configure(self, more=""):
        self._configure(f'default_model = "lab:m"\n{provider(self.model)}{more}')

    def validate(self, template="ticket-triage", **changes):
        Path("spec.json").write_text(json.dumps(from_template(template) | changes))
        return self.cli.json("forge validate spec.json")["draft_ref"]

    def trial(self, ref, inputs, code=0):
        Path("inputs.json").write_text(json.dumps(inputs))
        return self.cli.json("forge trial", ref, "inputs.json", code=code)

    def trials(self, ref, *each_inputs):
        return [self.trial(ref, each)["run_id"] for each in each_inputs or (OUTAGE, QUESTION)]

    def package(self, ref, run_ids, code=0):
        return self.cli.json(
            "forge package", ref, *(f"--trial={each}" for each in run_ids), code=code
        )

    def refusal(self, ref, run_ids):
        return self.package(ref, run_ids, code=1)["error"]["code"]
