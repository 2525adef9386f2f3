import random
from datetime import timedelta

import pytest
import sqlalchemy as sa

from tests.support.automations import ByHand, agent, outcomes, provider, write_toml
from tests.support.model_server import call, hold, say
from watchbill.automations import tables
from watchbill.automations.dispatch.gate import LedgerGate

READ = ("read_file", {"path": "notes.txt"})
WRITE = ("write_file", {"path": "out.txt", "content": "你好" * 2000})
PRICED = "prices = { m = { input = 1000, output = 2000 } }\n"


def stored_bytes(wb):
    columns = (tables.journal.c.body, tables.results.c.body, tables.texts.c.compressed)
    with wb._ledger.read() as tx:
        return sum(tx.value(sa.select(sa.func.sum(sa.func.length(c)))) or 0 for c in columns)


def test_a_live_run_shows_its_calls_and_can_be_read_on_from_any_line(wb, lab, daemon, workspace):
    lab.script(call(WRITE), hold(say("Done.")))
    wb.apply(agent(tools=["write_file"]))
    daemon.until(lambda: len(lab.requests) == 2)
    run_id = wb.history()[0].run_id

    live, so_far = wb.result(run_id), wb.progress(run_id).journal
    lab.release()
    daemon.until_history("succeeded")
    rest = wb.progress(run_id, after=so_far[-1].seq).journal

    assert (live.status, live.reported_usage.tokens) == ("running", 15)
    assert [(each.tool, each.arguments) for each in live.tool_calls] == [WRITE]
    assert [line.entry.kind for line in rest] == ["usage", "reply"]
    assert so_far + rest == wb.result(run_id).journal == tuple(wb.follow(run_id))
    (audited,) = (entry.detail for entry in wb.audit() if entry.action == "call")
    assert '"path": "out.txt"' in audited
    assert len(audited) < 400


def test_run_prints_the_steps_beside_its_report(cli, lab, workspace):
    (workspace / "notes.txt").write_text("milk \x1b[2J")
    lab.script(call(READ), say("Milk."))

    printed = cli("run", write_toml(workspace / "job.toml", agent(tools=["read_file"])))

    assert [line.split(None, 2)[1:] for line in printed.err.splitlines()] == [
        ["request", "Asking the model."],
        ["call", 'read_file {"path": "notes.txt"}'],
        ["result", "milk \\x1b[2J"],
        ["request", "Asking the model."],
        ["reply", "Milk."],
    ]


def test_each_call_costs_the_same_room_and_two_transactions(wb, lab, workspace, monkeypatch):
    (workspace / "notes.txt").write_text("milk")
    writes, commit = [], LedgerGate._commit
    monkeypatch.setattr(LedgerGate, "_commit", lambda *given: writes.append(1) or commit(*given))
    monkeypatch.setattr("watchbill.agents.journal.LONGEST_DELAY_SECONDS", 60)
    costs = []
    for calls in (4, 4, 24):
        lab.script(*[call(READ)] * calls, say("Done."))
        before = (stored_bytes(wb), len(writes))
        wb.run(agent(tools=["read_file"], limits={"max_tool_calls": 100}))
        costs.append((stored_bytes(wb) - before[0], len(writes) - before[1]))

    _, (few_bytes, few_writes), (many_bytes, many_writes) = costs
    assert many_bytes - few_bytes < 20 * 250
    assert many_writes - few_writes == 20 * 2


def test_a_repeated_context_is_stored_once_until_its_last_run_is_pruned(wb, lab, clock, workspace):
    seeded = random.Random(1)
    log = "".join(f"{seeded.getrandbits(160):x} 正常\n" for _ in range(4500))
    (workspace / "log").write_text(log)
    lab.script(say("All well. " * 500))
    sizes = []
    for day in range(3):
        run = wb.run(agent(context="cat log", prompt=f"Report on day {day}."))
        sizes.append(stored_bytes(wb))
        clock.advance(timedelta(days=1))

    assert sizes[0] < len(log) * 0.6
    assert sizes[2] - sizes[1] < len(log) * 0.05
    assert wb.prune("36h").results == 2
    assert wb.result(run.run_id).transcript == run.transcript
    assert log.strip() in "".join(entry.text for entry in run.transcript)
    assert wb.prune("1h").results == 1
    assert (stored_bytes(wb), wb.result(run.run_id).journal) == (0, ())


def test_a_run_counts_what_all_its_attempts_used_and_did(wb, lab, daemon, clock, configure):
    configure(provider(lab) + PRICED)
    lab.script(call(WRITE), hold(), say("Done."))
    wb.apply(agent(tools=["write_file"], max_retries=1, retry_safety="idempotent"))
    daemon.until(lambda: len(lab.requests) == 2)
    successor = ByHand(wb)
    clock.advance(timedelta(minutes=5))
    successor.until(lambda: wb.history()[0].status == "queued")
    clock.advance(timedelta(minutes=5))
    successor.until(lambda: "earlier-attempt" in str(wb.result(wb.history()[0].run_id).journal))
    assert len(lab.requests) == 2
    daemon.tick()  # It thaws, and stops the attempt that is no longer its own.
    successor.until_history("succeeded")
    lab.release()

    run = wb.result(wb.history()[0].run_id)
    (card,) = wb.scorecards("job")
    assert (run.attempts, run.diagnostic.side_effects) == (2, "unknown")
    assert [each.tool for each in run.tool_calls] == ["write_file"]
    assert (run.usage.cost, run.reported_usage.cost) == (None, 0.04)
    assert (card.periods[-1].cost, card.periods[-1].unknown_cost) == (0.04, 1)


def test_a_run_that_is_cancelled_while_it_waits_keeps_its_cost(
    wb, lab, daemon, clock, configure, workspace
):
    configure(provider(lab) + PRICED)
    (workspace / "notes.txt").write_text("milk")
    lab.script(call(READ), say("", finish="error"))
    wb.apply(agent(tools=["read_file"], max_retries=1))
    daemon.until(lambda: lab.requests and outcomes(wb) == ["queued"])
    wb.cancel(wb.history()[0].run_id)

    (run,) = wb.history()
    assert (run.status, run.diagnostic.budget) == ("cancelled", "finalised")
    assert run.usage.cost == pytest.approx(0.02 * len(lab.requests))
