import pytest
from sqlalchemy.exc import IntegrityError

from tests.support.automations import agent, message, routine
from tests.support.commands import wait_until
from tests.support.model_server import fail, say
from watchbill.automations.runs import results, sums
from watchbill.learning import proofs


@pytest.fixture
def run(owner):
    owner.apply(message())
    return owner.run()


def proof(owner, run_id):
    with owner.wb._ledger.read() as tx:
        return proofs.of_run(tx, run_id)


def test_a_run_has_three_independent_statuses(owner, run):
    before = owner.cli.json("verdict", run[:6])
    after = owner.cli.json("verdict", run[:6], " Not_Achieved", "--comment", "太长了")

    statuses = ("execution", "objective", "delivery", "revision")
    assert [before[key] for key in statuses] == ["succeeded", "unknown", "accepted", 0]
    assert [after[key] for key in statuses] == ["succeeded", "not-achieved", "accepted", 1]
    assert "not-achieved  太长了" in owner.cli("verdict", run).out


@pytest.mark.parametrize(
    ("said", "objective", "revision", "conflict"),
    [
        ([("achieved", None), ("partial", None)], "partial", 2, False),
        ([("achieved", None), ("achieved", None)], "achieved", 1, False),
        ([("achieved", None), ("partial", None), ("achieved", None)], "achieved", 3, False),
        ([("achieved", None), ("partial", None), ("withdraw", None)], "unknown", 3, False),
        ([("withdraw", None)], "unknown", 0, False),
        ([("achieved", 0), ("partial", 1)], "partial", 2, False),
        ([("achieved", 0), ("partial", 0)], "unknown", 2, True),
        ([("achieved", 0), ("partial", 0), ("partial", None)], "partial", 3, False),
        ([("achieved", 0), ("withdraw", 1), ("achieved", 0)], "unknown", 2, False),
    ],
)
def test_what_verdicts_come_to(owner, run, said, objective, revision, conflict):
    for verdict, saw in said:
        standing = owner.wb.verdict(run, verdict, revision=saw)

    assert (standing.objective, standing.revision) == (objective, revision)
    assert standing.conflict is conflict
    assert owner.sql("SELECT revision FROM episodes") == ([(revision,)] if revision else [])


@pytest.mark.parametrize("change", ["DELETE FROM verdicts", "UPDATE verdicts SET comment = 'x'"])
def test_the_record_is_append_only(owner, run, change):
    owner.wb.verdict(run, "achieved")

    with pytest.raises(IntegrityError):
        owner.sql(change)


def test_bad_verdicts_are_refused_and_leave_nothing(owner, run, monkeypatch):
    preview = owner.wb.run("job", preview=True).run_id

    assert owner.refusal("verdict", preview, "achieved") == "preview-run"
    assert owner.refusal("verdict", run, "great", code=2) == "invalid-verdict"
    assert owner.refusal("verdict nothing achieved", code=2) == "not-found"
    assert owner.refusal("verdict", run, "partial", "--revision=3", code=2) == "unknown-revision"
    long = ("--comment", "x" * 2001)
    assert owner.refusal("verdict", run, "partial", *long, code=2) == "comment-too-long"
    monkeypatch.setenv("WATCHBILL_RUN", "1")
    assert owner.refusal("verdict", run, "achieved") == "inside-run"
    assert owner.sql("SELECT * FROM verdicts") == []


def test_a_secret_in_a_comment_never_reaches_the_ledger(owner, run):
    owner.home.secrets_file.write_text("LAB_KEY=sk-very-secret\n")

    owner.wb.verdict(run, "partial", comment="It printed sk-very-secret\0")

    assert owner.sql("SELECT comment FROM verdicts") == [("It printed [redacted LAB_KEY]\ufffd",)]


@pytest.mark.parametrize("status", ["cancelled", "unknown"])
def test_a_cancelled_or_unknown_run_can_be_judged_but_is_never_evidence(owner, monkeypatch, status):
    @owner.wb.routine("work")
    def work(run):
        if status == "unknown":
            return monkeypatch.setattr(results, "store", lambda tx, by_run: {})
        owner.wb.cancel(run.run_id)
        return wait_until(lambda: run.cancelled)

    run = owner.run(routine())
    assert owner.wb.result(run).status == status

    standing = owner.wb.verdict(run, "not-achieved")

    assert (standing.objective, standing.is_evidence) == ("not-achieved", False)
    assert proof(owner, run) is None
    assert owner.sql("SELECT * FROM episodes") == owner.sql("SELECT * FROM verdict_queue") == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE judgements SET run_id = (SELECT id FROM runs WHERE mode = 'preview')",
        "UPDATE judgements SET preset = 'other'",
        "UPDATE judgements SET digest = 'other'",
        "UPDATE definitions SET body = replace(body, 'Hello', 'Bye')",
    ],
)
def test_a_proof_is_rechecked_against_the_run(owner, run, damage):
    owner.wb.verdict(run, "achieved")
    preview = owner.wb.run("job", preview=True).run_id
    assert "Hello" not in proof(owner, run).model_dump_json()

    owner.sql(damage)

    assert proof(owner, run) is proof(owner, preview) is None


def test_a_bad_row_backs_off_and_dies_without_blocking_the_next(owner, run):
    owner.apply(message("other"))
    owner.sql("UPDATE definitions SET body = body || ' ' WHERE body LIKE '%\"job\"%'")

    owner.wb.verdict(run, "achieved")
    good = owner.run("other", "achieved")
    attempts = []
    for wait in ("29s", "1s", "59s", "1s", "2m", "4m"):
        owner.later(wait)
        attempts += owner.sql("SELECT attempts FROM verdict_queue")[0]

    assert attempts == [1, 2, 2, 3, 4, 5]
    assert owner.sql("SELECT run_id FROM episodes") == [(good,)]
    assert owner.wb.health().verdicts.dead == 1
    assert "verdict-dead-letter" in owner.findings()

    owner.wb.apply(message())
    owner.wb.verdict(run, "achieved")

    assert len(owner.sql("SELECT * FROM episodes")) == 2
    assert "verdict-dead-letter" not in owner.findings()


def test_a_withdrawal_clears_a_row_that_cannot_be_fixed(owner, run):
    owner.sql("UPDATE definitions SET body = ''")
    owner.wb.verdict(run, "achieved")
    assert "verdict-backlog" in owner.findings()

    owner.wb.verdict(run, "withdraw")

    assert owner.sql("SELECT * FROM verdict_queue") == []


def test_a_scorecard_shows_results_verdicts_usage_and_cost_over_time(owner):
    owner.configure("prices.m = {input = 1000, output = 2000}")
    owner.apply(agent())
    owner.model.script(say("a"), say("b"), say("preview"), fail(500), say("c", usage=None))
    owner.judge("achieved", "partial")
    owner.wb.run("job", preview=True)
    owner.clock.advance("2d")
    owner.judge("not-achieved", None)

    (card,) = owner.cli.json("scorecard job --per Day --periods 3")

    first, second, third = card["periods"]
    assert [first["runs"], second["runs"], third["runs"]] == [2, 0, 2]
    assert (first["tokens"], first["cost"], first["unknown_tokens"]) == (30, 0.04, 0)
    assert (third["results"]["failed"], third["tokens"]) == (1, 0)
    assert third["unknown_tokens"] >= 1
    assert set(card["total"]["verdicts"].values()) == {1}
    assert "$0.0400" in owner.cli("scorecard --per day").out
    assert owner.refusal("scorecard --per year", code=2) == "invalid-period"


def test_sums_that_were_kept_never_change_what_a_scorecard_says(owner, home, monkeypatch):
    def totals(**options):
        (card,) = owner.wb.scorecards(**options)
        assert [card] == owner.wb.scorecards("job", **options)  # This one keeps nothing.
        return [(score.runs, score.tokens) for score in card.periods]

    monkeypatch.setattr(sums, "WORTH_KEEPING", 2)
    owner.apply(agent())
    owner.model.script(lambda request: say("a"))
    owner.judge("achieved", None)
    assert totals(periods=2) == [(0, 0), (2, 30)]
    (kept,) = (home.path / "cache").iterdir()

    owner.run()
    assert totals(periods=2) == [(0, 0), (3, 45)]
    kept.write_text(kept.read_text().replace(",2,30", ",2,90"))
    assert owner.wb.scorecards(periods=2)[0].total.tokens == 105  # So those two were not read.

    kept.write_text(kept.read_text().replace('"last_id":"', '"last_id":"of another ledger'))
    assert totals(periods=2) == [(0, 0), (3, 45)]
    owner.clock.advance("7d")
    owner.run()
    assert totals(periods=2) == [(3, 45), (1, 15)]
    kept.write_text(kept.read_text()[:-9])
    assert totals(periods=3) == [(0, 0), (3, 45), (1, 15)]


def test_result_and_history_show_the_objective_of_a_judged_run(owner, run):
    assert "objective" not in owner.cli("result", run).out
    owner.run()

    owner.wb.verdict(run, "partial")

    assert "objective  partial" in owner.cli("result", run).out
    (judged,) = [line for line in owner.cli("history").out.splitlines() if "judged" in line]
    assert judged.startswith(run[:8])
    assert "succeeded, judged partial" in judged


def test_a_comment_without_a_verdict_is_not_dropped_in_silence(owner, run):
    assert owner.refusal("verdict", run, "--comment", "Too long.", code=2) == "invalid-verdict"


def test_a_scorecard_has_failures_and_never_shows_an_unknown_cost_as_free(owner):
    owner.apply(agent())
    owner.model.script(say("a"), say("b"), fail(400))
    owner.judge(None, None, None)

    headings, row = (line.split() for line in owner.cli("scorecard").out.splitlines()[:2])

    assert (headings[2:5], row[2:5]) == (["RUNS", "SUCCEEDED", "FAILED"], ["3", "2", "1"])
    assert row[-1] == "unknown"
