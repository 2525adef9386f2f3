"""What the daemon and the everyday commands ask of the ledger must not grow with its history."""

import re

import pytest
import sqlalchemy as sa

from tests.support.automations import agent, message, routine
from tests.support.model_server import fail, say

GROWING = "automations|definitions|occurrences|runs|attempts|results|reservations|tallies|audit"
GROWING += "|deliveries|inbox|grants|proposals"
UNSENT_MESSAGES = "ix_deliveries_queue"
"""A partial index that may be read whole."""


@pytest.mark.sqlite
def test_no_hot_query_scans_a_table_that_grows(wb, lab, clock):
    wb.routine("work")(repr)
    wb.apply(agent("a", remember_last=True, max_retries=1), message("b"), routine("c"))
    lab.script(fail(503), fail(400), say("ok"))
    asked = {}

    @sa.event.listens_for(wb._ledger._engine, "before_cursor_execute")
    def note(connection, cursor, statement, parameters, context, many):
        asked[statement] = parameters[0] if many else parameters

    for _ in range(4):
        wb.drain()
        clock.advance("40m")
    wb.history(limit=20), wb.history("a", limit=20), wb.why("a"), wb.doctor()
    sa.event.remove(wb._ledger._engine, "before_cursor_execute", note)

    scans = []
    with wb._ledger.read() as tx:
        for statement, parameters in asked.items():
            if statement.startswith(("SELECT", "UPDATE", "DELETE")):
                plan = tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
                steps = [row[-1] for row in plan if re.match(rf"SCAN ({GROWING})\b", row[-1])]
                is_newest = "ORDER BY runs.seq DESC" in statement and "LIMIT" in statement
                scans += [step for step in steps if not (step == "SCAN runs" and is_newest)]

    assert len(asked) > 50
    assert [step for step in scans if not step.endswith(UNSENT_MESSAGES)] == []
