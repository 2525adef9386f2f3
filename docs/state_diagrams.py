"""Draws docs/states.md from the transition tables: `python docs/state_diagrams.py`."""

from pathlib import Path

from watchbill.automations import states as automations
from watchbill.changes import decisions, held_calls
from watchbill.delivery import outbox
from watchbill.learning import states as learning
from watchbill.policy import budgets, proposals
from watchbill.runbooks.model import states as runbooks

PAGE = Path(__file__).with_name("states.md")
INTRODUCTION = """# Life cycles

Each diagram is drawn from the table that guards that change in the ledger, by
`python docs/state_diagrams.py`. A move that is not drawn changes no row.
"""
LIFECYCLES = {
    "Automation": automations.AUTOMATION,
    "Task, until it becomes a run": automations.TASK,
    "Circuit": automations.CIRCUIT,
    "Incident": automations.INCIDENT,
    "Reservation of a budget": budgets.RESERVATION,
    "Proposal": proposals.PROPOSAL,
    "A run's work": decisions.WORK,
    "A held call": held_calls.HELD_CALL,
    "Delivery": outbox.LIFECYCLE,
    "Runbook": runbooks.RUNBOOK,
    "Preference": learning.PREFERENCE,
    "Promotion": learning.PROMOTION,
    "A goal's response": learning.RESPONSE,
}


def diagram(lifecycle):
    moves = sorted(
        f"    {source.name.lower()} --> {target.name.lower()}\n"
        for source, targets in lifecycle.moves.items()
        for target in targets - {source}
    )
    return f"```mermaid\nstateDiagram-v2\n    direction LR\n{''.join(moves)}```\n"


def page():
    sections = (f"## {title}\n\n{diagram(each)}" for title, each in LIFECYCLES.items())
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
