"""What users stored with a release opens whole, and goes on working.

Each folder in `homes/` was written by that release's own code; `maker/` says how. These tests use
only the command and the public class, so that they outlast any redesign.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import tzlocal

from tests.support.commands import InProcess
from tests.upgrade import place
from tests.upgrade.scripted import NOTE
from tests.workflows.readers.made import write_pdf
from watchbill import Watchbill
from watchbill.base.clock import Clock
from watchbill.ledger import Ledger
from watchbill.workflows.inputs.reader import Reader
from watchbill.workflows.programs.registry import find_workflow

pytestmark = pytest.mark.sqlite

HOMES = sorted(Path(__file__).with_name("homes").iterdir())


@pytest.fixture(params=HOMES, ids=lambda folder: folder.name)
def printed(request, servers, zone, monkeypatch):
    """Puts a release's files in place, and gives what that release printed for each command."""
    with tarfile.open(request.param / "files.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(place.ROOT)
    monkeypatch.setenv("WATCHBILL_HOME", str(place.HOME))
    monkeypatch.setenv("HOME", str(place.ROOT))
    monkeypatch.setenv("PYTHONPATH", str(place.SITE))
    monkeypatch.syspath_prepend(place.SITE)
    monkeypatch.chdir(place.SHOP)
    return json.loads((request.param / "printed.json").read_text())


@pytest.fixture
def servers():
    try:
        tempfile.TemporaryFile(dir=place.ROOT.parent).close()
    except PermissionError:
        pytest.skip("These homes were made in /tmp, which some sandboxes do not have.")
    with place.occupied() as servers:
        yield servers


@pytest.fixture
def zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        tzlocal.reload_localzone()
        yield
    tzlocal.reload_localzone()


@pytest.fixture
def travel(monkeypatch):
    """Sets the time to so long after the release left its home. The clock runs on from there."""

    def to(later):
        offset = datetime.fromisoformat(place.LEFT_AT) + later - datetime.now(UTC)
        for owner, name in ((Clock, "now"), (Ledger, "_now")):
            monkeypatch.setattr(owner, name, lambda *_: datetime.now(UTC) + offset)

    return to


@pytest.fixture
def cli(printed, travel, capsys):
    travel(timedelta())
    return InProcess(capsys)


def losses(then, now, where):
    """Where today's answer lacks or changes what the release printed. It may say more."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from losses(value, now.get(key, "(missing)"), f"{where}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from losses(*pair, f"{where}[{index}]")
    elif then != now:
        yield f"{where}: was {then!r:.200}, is {now!r:.200}"


@pytest.mark.slow
def test_everything_that_the_release_showed_is_still_shown(printed, cli):
    lost = [loss for line, then in printed.items() for loss in losses(then, cli.json(line), line)]

    assert not lost, "\n".join(lost)


def test_an_unchanged_file_applied_over_its_definition_is_unchanged(printed):
    """It spells out the defaults that have changed since, as those would be a real change."""
    weekly = {"cron": "0 8 * * 1", "timezone": "Europe/Berlin", "dst": "literal"}
    limits = {"timeout": "60s", "max_output_tokens": 512}
    reminder = {"id": "reminder", "message": "Water the plants.", "deliver_to": "ops"}
    rest = {"workspace": str(place.OFFICE), "schedule": weekly, "budget": "team", "limits": limits}

    with Watchbill() as wb:
        assert [each.effect for each in wb.apply(reminder | rest)] == ["unchanged"]


def test_the_changelogs_steps_for_the_sandbox(printed, cli):
    def remarks():
        return {each["code"]: each["message"] for each in cli.json("doctor", code=1)["findings"]}

    assert remarks()["sandbox-new"].endswith(": indexer, reader.")

    settings = place.HOME / "config.toml"
    settings.write_text(f'sandbox = "off"\n{settings.read_text()}')

    assert remarks()["sandbox-off"].endswith(": indexer, reader.")


def test_its_backup_restores(printed, cli):
    cli("delete digest")

    cli("restore", place.BACKUP)

    assert not list(losses(printed["show digest"], cli.json("show digest"), "show"))
    ended = {run["run_id"] for run in printed["history --limit 999"] if run["ended_at"]}
    assert ended <= {run["run_id"] for run in cli.json("history --limit 999")}


def test_work_left_undone_is_finished_and_each_automation_runs_on_its_schedule(
    cli, travel, servers
):
    _, receiver = servers
    with Watchbill() as wb:
        wb.routine("rotate-logs")(lambda run: "Rotated.")
        wb.drain()
        left = {id: wb.history(id)[0].status for id in ("running", "waiting", "retrying")}
        reminders = len(receiver.requests)
        travel(timedelta(days=6, hours=19, seconds=30))
        wb.drain()
        kinds = ("digest", "reader", "indexer", "reminder", "rotate", "plans", "tried", "packaged")
        latest = {id: wb.history(id)[0] for id in kinds}

    assert left == {"running": "unknown", "waiting": "succeeded", "retrying": "succeeded"}
    assert reminders == 1
    assert {id: (run.status, run.scheduled_at.day) for id, run in latest.items()} == dict.fromkeys(
        kinds, ("succeeded", 13)
    )
    assert NOTE in latest["reader"].preview


def test_its_proposal_can_be_approved_and_its_runbook_finished(printed, cli):
    cli("approve", printed["pending"][0]["id"])
    cli("runbook resume", printed["runbook status open-shop"]["options"][0]["answer"])
    (place.SHOP / "prices.txt").write_text("bolts 2\n")
    cli("runbook checkpoint open-shop --milestone M2 --outcome Priced.")
    cli("runbook finish open-shop --summary Open.")

    assert cli.json("show weekly-review")["state"] == "active"
    assert cli.json("runbook status open-shop")["state"] == "completed"


@pytest.mark.slow
def test_its_candidate_and_its_package_run(printed, cli):
    (candidate,) = {
        line.split()[-1]
        for line, answer in printed.items()
        if line.startswith("forge inspect candidate") and "helpdesk" in json.dumps(answer)
    }
    outage = place.OFFICE / "outage.json"

    trial = cli.json("forge trial", candidate, outage)
    package = subprocess.run(
        [sys.executable, "-m", "watchbill_workflow_helpdesk.adapter", "run", "--inputs", outage],
        capture_output=True,
        text=True,
    )

    assert "Payments are down." in json.dumps(trial)
    assert package.returncode == 0, package.stderr
    assert "Payments are down." in package.stdout


@pytest.mark.slow
def test_the_readers_that_it_froze_still_read(printed, cli, tmp_path):
    from docx import Document

    (candidate, *_) = (line.split()[-1] for line in printed if "forge inspect candidate" in line)
    write_pdf(tmp_path / "a.pdf", [["It costs 12 euros."]])
    document = Document()
    document.add_paragraph("It costs 12 euros.")
    document.save(tmp_path / "a.docx")
    reader = Reader(find_workflow(candidate))

    for name in ("a.pdf", "a.docx"):
        assert reader.text(tmp_path / name).strip() == "It costs 12 euros."


def test_its_definitions_shown_as_files_apply_back(printed, cli, tmp_path):
    names = ["digest", "reader", "indexer", "reminder", "rotate", "plans", "tried", "packaged"]
    for name in names:
        (tmp_path / f"{name}.toml").write_text(cli("show --file", name).out)

    applied = cli.json("apply", *tmp_path.glob("*.toml"))

    assert {each["id"]: each["effect"] for each in applied} == dict.fromkeys(names, "unchanged")
    plans = tmp_path / "plans.toml"
    plans.write_text(plans.read_text().replace('workflow_version = "', 'workflow_version = "0'))
    assert "Remove workflow_version" in cli("apply", plans, code=2).err
