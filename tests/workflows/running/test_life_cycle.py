import asyncio
import shutil

import pytest

from tests.support.model_server import fail, hold, say
from watchbill.base.cancel import CancelReason
from watchbill.workflows.programs.registry import find_workflow
from watchbill.workflows.results.store import find_folder, recent_runs


def stored(scripted):
    (run,), damaged = recent_runs(scripted.home, 10)
    assert not damaged
    return run


def at(stage, act):
    return lambda event: act() if event.stage == stage else None


async def mid_batch(scripted):
    """Start a run, and return it once its first two calls wait on the model."""
    scripted.model.script(hold())
    task = asyncio.create_task(scripted.perform())
    await asyncio.to_thread(scripted.model.wait_for_requests, 2)
    return task


def test_the_stored_record_is_the_one_returned_and_is_private(scripted):
    run = scripted.run().run

    assert stored(scripted) == run
    assert run.candidate == find_workflow("source-brief").hash
    folder = find_folder(scripted.home, run.run_id).path
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}


def test_a_cancel_before_the_start_sends_nothing_and_is_kept(scripted):
    scripted.cancel.set(CancelReason.OWNER)

    run = scripted.run().run

    assert (run.status, run.engine, run.prompt_sent) == ("cancelled", "cancelled", False)
    assert scripted.asked == []
    assert stored(scripted) == run


def test_a_cancel_mid_batch_starts_no_further_call(scripted):
    async def scenario():
        task = await mid_batch(scripted)
        assert stored(scripted).status == "running"
        scripted.cancel.set(CancelReason.OWNER)
        return (await task).run

    run = asyncio.run(scenario())

    assert (run.status, run.engine, run.business_status) == ("cancelled", "cancelled", None)
    assert len(scripted.asked) == len(run.calls) == 2
    assert run.prompt_sent
    assert run.usage.tokens is None


def test_a_cancel_just_before_the_decision_wins_over_a_finished_program(scripted):
    run = scripted.run(listener=at("cleaning", lambda: scripted.cancel.set(CancelReason.OWNER))).run

    assert (run.status, run.engine, run.business_status) == ("cancelled", "completed", "succeeded")
    assert run.late_cancel is None


def test_a_cancel_after_the_decision_is_only_noted(scripted):
    run = scripted.run(listener=at("writing", lambda: scripted.cancel.set(CancelReason.OWNER))).run

    assert (run.status, run.failure, run.late_cancel) == ("succeeded", None, "cancelled")
    assert stored(scripted) == run


def test_a_failed_clean_up_is_recorded_apart(scripted):
    async def stuck():
        raise RuntimeError("would not stop")

    run = scripted.run(after_closing=stuck).run

    assert (run.status, run.cleanup_errors) == ("succeeded", ("RuntimeError: would not stop",))
    assert stored(scripted) == run


def test_a_broken_listener_costs_nothing(scripted):
    assert scripted.run(listener=lambda event: 1 / 0).run.status == "succeeded"


def test_a_failed_write_is_no_success_and_the_report_is_kept(scripted, tmp_path):
    (tmp_path / "out").write_text("a file, where a folder should be")

    run = scripted.run(out=tmp_path / "out").run

    assert (run.status, run.business_status) == ("failed", "succeeded")
    assert run.failure.code == "write-failed"
    assert stored(scripted) == run
    assert "This run failed" in run.outputs[1].read_text()
    assert "Plans compared" in run.outputs[1].read_text()


def test_a_terminal_record_that_cannot_be_written_is_no_success(scripted):
    def block_the_record():
        record = find_folder(scripted.home, stored(scripted).run_id).path / "run.json"
        record.unlink()
        record.mkdir()

    run = scripted.run(listener=at("writing", block_the_record)).run

    assert (run.status, run.failure.code) == ("failed", "write-failed")
    assert '"status": "failed"' in run.outputs[0].read_text()


def test_no_model_is_called_if_no_record_can_be_made(scripted):
    (scripted.home.path / "workflow-runs").write_text("in the way")

    run = scripted.run().run

    assert (run.status, run.failure.code, scripted.asked) == ("failed", "write-failed", [])


def test_a_damaged_record_hides_no_other(scripted):
    good = scripted.run().run
    folder = find_folder(scripted.home, good.run_id).path
    shutil.copytree(folder, folder.with_name("other"))
    (folder.with_name("other") / "run.json").write_text("{")

    runs, damaged = recent_runs(scripted.home, 10)

    assert (runs, [error.code for error in damaged]) == ([good], ["damaged-run"])


def test_a_rejected_key_ends_the_run_after_one_batch(scripted):
    scripted.model.script(fail(401))

    run = scripted.run().run

    assert (run.engine, run.failure.failure_class, len(scripted.asked)) == (
        "error",
        "configuration",
        2,
    )


def test_an_outage_at_synthesis_is_an_engine_error(scripted):
    scripted.report = fail(503)

    run = scripted.run().run

    assert (run.engine, run.business_status, run.failure.code) == ("error", None, "provider-error")
    assert (run.usage.tokens, run.reported.tokens) == (45, 45)


@pytest.mark.parametrize(
    ("caps", "code", "calls"),
    [
        ({"max_total_tokens": 15}, "token-cap", 1),
        ({"max_total_tokens": 20}, "token-cap", 2),
        ({"max_cost": 0.045}, "cost-cap", 3),
    ],
)
def test_a_cap_covers_all_calls_together(scripted, caps, code, calls):
    scripted.configure("prices.scripted = { input = 1000, output = 1000 }")

    run = scripted.run(caps=caps).run

    assert (run.status, run.failure.code, len(scripted.asked)) == ("failed", code, calls)


def test_unknown_usage_under_a_cap_stops_the_run(scripted):
    scripted.model.script(say('{"facts": []}', usage=None))

    run = scripted.run(caps={"max_total_tokens": 1000}).run

    assert (run.failure.code, len(scripted.asked)) == ("unreported-usage", 1)


def test_a_pinned_run_refuses_another_version_of_the_workflow(scripted):
    other = find_workflow("source-brief-long").hash

    assert scripted.run(pinned_hash=other).run.failure.code == "workflow-changed"
    assert scripted.asked == []
    assert scripted.run(pinned_hash=find_workflow("source-brief").hash).run.status == "succeeded"


def test_files_are_read_afresh_and_a_lost_one_is_a_recorded_failure(scripted):
    first = scripted.run().run
    (scripted.workspace / "gamma.txt").write_text("Gamma costs 1,200 euros a year. That is new.")
    second = scripted.run().run
    (scripted.workspace / "gamma.txt").unlink()
    third = scripted.run().run

    assert first.input_hash != second.input_hash
    assert (third.failure.code, third.prompt_sent) == ("unreadable-file", False)
