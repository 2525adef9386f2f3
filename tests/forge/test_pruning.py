from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.forge.driver import OUTAGE
from watchbill.workflows.results.store import RunFolder, prune_runs

TOMORROW = datetime.now(UTC) + timedelta(days=1)


def test_pruning_leaves_a_run_its_outcome_and_a_package_its_trials(forge, cli, wb, clock):
    ref = forge.validate()
    spare = forge.trial(ref, OUTAGE)
    evidence = forge.trials(ref)
    forge.package(ref, evidence)
    newest = cli.json("briefs --limit 1")
    clock.jump_to((TOMORROW + timedelta(days=3650)).isoformat())

    counts = [wb.prune(age).workflow_runs for age in ("3652d", "1d", "1d")]

    assert counts == [0, 1, 0]
    left = cli.json("briefs show", spare["run_id"])
    assert left == spare | {"pruned": True, "value": None, "outputs": []}
    assert [each.name for each in Path(spare["outputs"][0]).parent.iterdir()] == ["run.json"]
    assert cli.json("briefs --limit 1") == newest
    assert forge.refusal(ref, [spare["run_id"], evidence[1]]) == "pruned-run"
    assert forge.package(ref, evidence)["draft_ref"] == ref


def test_pruning_passes_over_a_run_that_is_under_way_or_damaged(forge, home):
    held, damaged = (RunFolder(home, each) for each in forge.trials(forge.validate()))
    (damaged.path / "run.json").write_text("{")

    with held.locked():
        assert prune_runs(home, TOMORROW) == 0
    assert prune_runs(home, TOMORROW) == 1
