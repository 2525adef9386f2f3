"""What the daemon and the everyday commands ask of the ledger must not grow with its history."""

import re

import pytest

from tests.support.automations import agent, message, routine
from tests.support.model_server import fail, say
from tests.support.statements import traced

GROWING = "automations|definitions|occurrences|runs|attempts|results|reservations|tallies|audit"
GROWING += "|deliveries|inbox|grants|proposals"
UNSENT_MESSAGES = "ix_deliveries_queue"
"""A partial index that may be read whole."""


@pytest.mark.sqlite
def test_no_hot_query_scans_a_table_that_grows(wb, lab, clock):
    wb.routine("work")(repr)
    wb.apply(agent("a", remember_last=True, max_retries=1), message("b"), routine("c"))
    lab.script(fail(503), fail(400), say("ok"))

    with traced(wb._ledger) as asked:
        for _ in range(4):
            wb.drain()
            clock.advance("40m")
        wb.history(limit=20), wb.history("a", limit=20), wb.why("a"), wb.health()

    scans = []
    with wb._ledger.read() as tx:
        for statement in set(asked):
            if statement.startswith(("SELECT", "UPDATE", "DELETE")):
                plan = tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}")
                steps = [row[-1] for row in plan if re.match(rf"SCAN ({GROWING})\b", row[-1])]
                is_newest = "ORDER BY runs.seq DESC" in statement and "LIMIT" in statement
                scans += [step for step in steps if not (step == "SCAN runs" and is_newest)]

    for table in ("automations", "occurrences", "reservations", "runs", "grants"):
        assert any(f"\nFROM {table} " in statement for statement in asked)
    assert [step for step in scans if not step.endswith(UNSENT_MESSAGES)] == []
