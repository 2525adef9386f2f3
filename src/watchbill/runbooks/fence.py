"""Watchbill's own runs obey a pause too."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import sqlalchemy as sa

from watchbill.automations.definition import Definition
from watchbill.ledger import Tx
from watchbill.runbooks.guard.tools import changes_nothing
from watchbill.runbooks.states import PAUSED, State
from watchbill.runbooks.tables import runbooks

REASON = "runbook-paused"

_FENCES = sa.select(runbooks.c.workspace, runbooks.c.spared_tools).where(
    runbooks.c.state.in_(PAUSED)
    | ((runbooks.c.state == State.FINISHING) & (runbooks.c.lease_until > sa.bindparam("now")))
)


def fenced_automations(tx: Tx, definitions: Sequence[Definition]) -> Mapping[str, str]:
    """Those that have a changing tool, and work in a fenced workspace or below one."""
    with_tools = [each for each in definitions if each.tools]
    if not with_tools:
        return {}
    fenced = {}
    for workspace, spared in tx.execute(_FENCES, {"now": tx.now}):
        for each in with_tools:
            harmless = all(changes_nothing(tool, spared.split()) for tool in each.tools)
            if not harmless and PurePath(each.workspace).is_relative_to(workspace):
                fenced[each.id] = REASON
    return fenced
