"""What the owner of a stored home wrote: the configuration, the workspaces and the automations."""

import json
import subprocess

from tests.upgrade.place import HOME, MANUAL, MODEL_PORT, OFFICE, SHOP, WEBHOOK_PORT
from tests.upgrade.scripted import NOTE, OUTAGE, PRICES, QUESTION

CONFIG = f"""\
default_model = "lab:scripted"

[providers.lab]
base_url = "http://127.0.0.1:{MODEL_PORT}/v1"
prices.scripted = {{ input = 1.0, output = 2.0 }}

[presets.default]
instructions = "Be brief."

[channels.ops]
webhook = "http://127.0.0.1:{WEBHOOK_PORT}/hook"

[budgets.team]
runs = 100
per = "1d"

[heartbeat]
checklist = "{OFFICE}/checklist.txt"
every = "1d"
"""

CONTRACT = {
    "run_id": "open-shop",
    "title": "Open the shop",
    "desired_effect": "The shop can sell.",
    "plan_summary": "List the stock, then price it.",
    "success_criteria": [{"id": "AC1", "description": "All is priced.", "verification": "V2"}],
    "milestones": [
        {"id": "M1", "title": "Stock", "expected_outcome": "A list.", "verifications": ["V1"]},
        {"id": "M2", "title": "Prices", "expected_outcome": "Prices.", "verifications": ["V2"]},
    ],
    "verifications": [
        {
            "id": id,
            "description": f"{file} is written.",
            "command": f"sh check.sh {file}",
            "protect": ["check.sh"],
        }
        for id, file in {"V1": "stock.txt", "V2": "prices.txt"}.items()
    ],
    "required_verification_ids": ["V1", "V2"],
}
DRAFT = f"# Open the shop\n\n```runbook-contract\n{json.dumps(CONTRACT, indent=2)}\n```\n"

FILES = {
    HOME: {"config.toml": CONFIG},
    OFFICE: {
        **PRICES,
        "note.txt": NOTE,
        "checklist.txt": "- Is the door locked?\n",
        "outage.json": json.dumps(OUTAGE),
        "question.json": json.dumps(QUESTION),
    },
    MANUAL: {"README.md": "# Manual\n"},
    SHOP: {"check.sh": 'test -s "$1"\n'},
}


def write_files():
    for folder, files in FILES.items():
        folder.mkdir(mode=0o700)
        for name, text in files.items():
            (folder / name).write_text(text)
    for repository in (MANUAL, SHOP):
        for line in (
            "init --quiet --template= --initial-branch=main",
            "config user.name Owner",
            "config user.email owner@example.com",
            "add .",
            "commit --quiet --message=Begin",
        ):
            subprocess.run(["git", *line.split()], cwd=repository, check=True)


def automation(id, **keys):
    weekly = {"cron": "0 8 * * 1", "timezone": "Europe/Berlin"}
    return {"id": id, "workspace": str(OFFICE), "schedule": weekly, "budget": "team", **keys}


def once(id, at, **keys):
    return automation(id, prompt=f"Do the job {id}.", schedule={"at": at}, **keys)


def one_of_each_kind(candidate):
    question = {"topic": "Which plan?", "materials": ["*.md"], "dimensions": ["cost"]}
    return [
        automation(
            "digest",
            name="Digest 摘要",
            prompt="Sum up the note.",
            context="cat note.txt",
            remember_last=True,
            budget={"runs": 10, "tokens": 100_000, "per": "1d"},
            limits={"max_total_tokens": 5000},
        ),
        automation("reader", prompt="Read the note.", tools=["read_file"]),
        automation(
            "indexer",
            prompt="Write an index.",
            workspace=str(MANUAL),
            tools=["write_file"],
            isolate="worktree",
            verify="test -s index.md",
        ),
        automation("reminder", message="Water the plants.", deliver_to="ops"),
        automation("rotate", routine="rotate-logs"),
        automation("plans", workflow="source-brief", inputs=question),
        automation("tried", workflow=f"candidate:{candidate}", inputs=OUTAGE),
        automation("packaged", workflow="package:helpdesk", inputs=OUTAGE),
    ]
