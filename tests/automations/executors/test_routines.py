import asyncio
import gc
import sys
import threading

import pytest

from tests.support.automations import outcomes, reasons, routine
from watchbill import BadInput, Watchbill
from watchbill.automations.runs.results import MAX_RESULT_BYTES


def test_sync_and_async_routines_run_and_deliver_no_output(wb, workspace):
    @wb.routine("plain")
    def plain(run):
        return {"folder": run.workspace.name}

    @wb.routine("waiting")
    async def waiting(run):
        await asyncio.sleep(0)
        return "awaited"

    wb.apply(routine("a", routine="plain"), routine("b", routine="waiting"))
    wb.drain()

    assert {run.preview for run in wb.history()} == {'{"folder": "workspace"}', "awaited"}
    assert wb.inbox() == []


def test_an_async_routine_behind_a_plain_decorator_runs_on_the_shared_loop(wb):
    loops = []

    @wb.routine("waiting")
    async def waiting(run):
        loops.append(asyncio.get_running_loop())
        return "awaited"

    wb.routine("decorated")(lambda run: waiting(run))
    wb.apply(routine("a", routine="decorated"), routine("b", routine="waiting"))
    wb.drain()

    assert [run.preview for run in wb.history()] == ["awaited", "awaited"]
    assert loops[0] is loops[1]


def test_no_sync_routine_waits_for_another(wb, configure):
    configure("[scheduler]\nmax_concurrency = 30")
    all_begun = threading.Barrier(30, timeout=20)
    wb.routine("work")(lambda run: all_begun.wait())
    wb.apply(*(routine(f"job-{number}") for number in range(30)))
    wb.drain()

    assert outcomes(wb) == ["succeeded"] * 30


def test_a_routine_that_gets_no_thread_in_time_never_begins(wb, daemon, caplog):
    began = []
    wb.routine("work")(lambda run: began.append(run.automation_id))
    wb.apply(routine("starved"))
    usual = threading.stack_size(1 << 50)
    try:
        daemon.tick()
    finally:
        threading.stack_size(usual)
    assert "no more threads" in caplog.text

    wb.cancel(wb.history()[0].run_id)
    wb.apply(routine("later"))
    daemon.until_history("cancelled cancelled", "succeeded")

    assert began == ["later"]


def test_the_programs_garbage_collector_is_left_as_it_is(wb):
    during, before = [], gc.get_threshold()
    wb.routine("work")(lambda run: during.append(gc.get_threshold()[0]))
    wb.apply(routine())
    gc.set_threshold(123)
    try:
        wb.drain()
        assert during == [123]
    finally:
        gc.set_threshold(*before)


@pytest.mark.parametrize("raised", [ValueError("no such log"), SystemExit("no such log")])
def test_what_a_routine_raises_fails_its_run_alone_and_opens_an_incident(wb, raised):
    @wb.routine("work")
    def work(run):
        if run.automation_id == "bad":
            raise raised

    wb.apply(routine("bad"), routine("good"))
    wb.drain()

    assert sorted(outcomes(wb)) == ["failed routine-raised", "succeeded"]
    assert "no such log" in wb.history("bad")[0].diagnostic.message
    (notice,) = wb.inbox()
    assert "routine raised" in notice.text
    assert "no such log" not in notice.text


def test_registering_twice_and_applying_an_unknown_routine_are_errors(wb):
    wb.routine("work")(print)

    with pytest.raises(BadInput, match="registered twice"):
        wb.routine("work")(repr)
    with pytest.raises(BadInput, match="Did you mean 'work'"):
        wb.apply(routine(routine="wrok"))
    with pytest.raises(BadInput, match="no effect on a routine"):
        wb.apply(routine(tools=["shell"]))


@pytest.mark.parametrize("other", [{"version": 2}, {"catalog_digest": "b"}])
def test_a_process_without_the_pinned_routine_makes_no_run(wb, home, clock, other):
    wb.routine("work", catalog_digest="a")(repr)
    wb.apply(routine(budget={"runs": 1, "per": "1d"}))

    with Watchbill(home.path, clock=clock) as elsewhere:
        elsewhere.routine("work", **{"catalog_digest": "a"} | other)(repr)
        elsewhere.drain()
    assert wb.history() == []
    assert "missing when it came due" in reasons(wb)["incident"].message

    clock.advance("1h")
    wb.drain()
    assert outcomes(wb) == ["succeeded"]
    assert "resolved" in wb.inbox()[0].title


def test_a_routine_that_goes_missing_while_queued_names_that_stage(
    wb, home, clock, daemon, held, configure
):
    configure("[scheduler]\nmax_concurrency = 1")
    wb.apply(routine("a"), routine("b"))
    daemon.until(lambda: held.calls)
    clock.advance("16s")

    with Watchbill(home.path, clock=clock) as elsewhere:
        elsewhere.drain()

    assert "missing when it was to start" in reasons(wb, "b")["incident"].message


def test_a_routine_is_previewed_only_if_it_says_that_it_can_be(wb):
    seen = []
    wb.routine("careless")(seen.append)
    wb.routine("careful", supports_preview=True)(seen.append)

    assert wb.run(routine(routine="careless"), preview=True).diagnostic.code == "no-preview"
    assert wb.run(routine(routine="careful"), preview=True).status == "succeeded"
    assert [run.preview for run in seen] == [True]


def test_an_installed_package_offers_routines_by_entry_point(wb, tmp_path, monkeypatch):
    (tmp_path / "chores.py").write_text(
        "from watchbill import Routine\nsweep = Routine('sweep', 3, lambda run: 'swept')"
    )
    info = tmp_path / "chores-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: chores\nVersion: 1")
    (info / "entry_points.txt").write_text(
        "[watchbill.routines]\nbroken = chores:absent\nsweep = chores:sweep"
    )
    monkeypatch.syspath_prepend(tmp_path)

    run = wb.run(routine(routine="sweep"))

    del sys.modules["chores"]
    assert (run.output, run.definition.work.version) == ("swept", 3)


def test_a_result_too_large_to_store_keeps_both_ends_and_says_so(wb, configure):
    configure("[scheduler]\nmax_concurrency = 3")
    texts = {"big": f"Start{'长' * MAX_RESULT_BYTES}End", "odd": "nul \0 and \ud800"}
    texts["data"] = ["x" * MAX_RESULT_BYTES]
    wb.routine("work")(lambda run: texts[run.automation_id])
    wb.apply(*map(routine, texts))

    wb.drain()

    assert outcomes(wb) == ["succeeded"] * 3
    big, odd, data = (wb.result(wb.history(name)[0].run_id) for name in texts)
    gap = f"[{MAX_RESULT_BYTES - big.output.count('长'):,} characters are left out here]"
    assert big.output.replace("长", "") == f"Start\n{gap}\nEnd"
    assert ("middle of its output" in big.cautions[0], odd.cautions) == (True, ())
    assert (data.data, "Its data" in data.cautions[0]) == (None, True)


def test_a_long_transcript_is_trimmed_and_marked(wb):
    @wb.routine("work")
    def work(run):
        raise ValueError("x" * 2 * MAX_RESULT_BYTES)

    run = wb.run(routine())

    assert (run.status, run.trimmed) == ("failed", True)
    assert run.transcript[0].text.endswith("[trimmed]")
