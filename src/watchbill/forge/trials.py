"""Whether a candidate has been tried enough to be packaged. Only the runs' records can say so."""

import unicodedata
from collections.abc import Sequence
from datetime import datetime

from watchbill.base.digests import digest
from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.base.records import Record
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results.records import RunStatus
from watchbill.workflows.results.store import RunFolder, Scope, find_folder, recent_runs


class Trial(Record):
    run_id: str
    input_hash: str
    model: str
    started_at: datetime


def newest_trials(home: Home, workflow: Workflow) -> list[str]:
    """The newest success and the newest on other input, or else those that are all alike."""
    runs, _ = recent_runs(home, None)
    usable = [
        run.run_id
        for run in sorted(runs, key=lambda run: run.started_at, reverse=True)
        if run.candidate == workflow.hash and run.status is RunStatus.SUCCEEDED and not run.pruned
    ]
    by_essence: dict[str, str] = {}
    for run_id in usable:
        snapshot = RunFolder(home, run_id).stored_input()
        by_essence.setdefault(digest(_essence(snapshot, workflow)), run_id)
        if len(by_essence) == 2:
            return list(by_essence.values())
    return usable[:2]


def require_tried(
    home: Home, workflow: Workflow, run_ids: Sequence[str], scope: Scope | None
) -> list[Trial]:
    trials = {}
    essences = set()
    for run_id in run_ids:
        folder = find_folder(home, run_id, scope)
        trial, snapshot = _successful(folder, workflow)
        trials[trial.run_id] = trial
        essences.add(digest(_essence(snapshot, workflow)))
    if len(trials) < 2:
        message = f"Packaging needs two successful trials, and has {len(trials)}."
        remedy = (
            "Try it on two different inputs. "
            "Trials from before a change, or for another target, do not count."
        )
        raise Refused("too-few-trials", message, remedy)
    if len(essences) < 2:
        message = "The trials' inputs differ only in white space, letter case or file names."
        raise Refused("same-trial-input", message, "Run a trial on other material.")
    return list(trials.values())


def _successful(folder: RunFolder, workflow: Workflow) -> tuple[Trial, Json]:
    run = folder.run()
    if run.candidate != workflow.hash:
        message = f"Run {run.run_id} tried {run.candidate[:12]}, not {workflow.hash[:12]}."
        remedy = "Any change makes a new candidate. Run two trials of this one."
        raise Refused("other-candidate", message, remedy)
    if run.status is not RunStatus.SUCCEEDED:
        message = f"Run {run.run_id} did not succeed: it is {run.status}."
        raise Refused("failed-trial", message, "Give the ids of trials that succeeded.")
    snapshot = folder.stored_input()
    if digest(snapshot) != run.input_hash:
        message = f"The stored input of run {run.run_id} is not the one that it ran on."
        raise Refused("tampered", message, "Run that trial again.")
    trial = Trial(
        run_id=run.run_id, input_hash=run.input_hash, model=run.model, started_at=run.started_at
    )
    return trial, snapshot


def _essence(snapshot: Json, workflow: Workflow) -> Json:
    """The input without what changes when the same words are laid out or filed another way."""
    if workflow.takes_materials:
        texts = ["".join(p["text"] for p in each["paragraphs"]) for each in snapshot["materials"]]
        snapshot = {**snapshot, "materials": sorted(map(_folded, texts))}
    return _folded(snapshot)


def _folded(value: Json) -> Json:
    if isinstance(value, str):
        return "".join(unicodedata.normalize("NFKC", value).casefold().split())
    if isinstance(value, dict):
        return {_folded(key): _folded(each) for key, each in value.items()}
    return [_folded(each) for each in value] if isinstance(value, list) else value
