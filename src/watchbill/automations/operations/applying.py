"""`apply`: the owner's act of making files the present definitions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote

from watchbill.agents.resolve import CAP_CAUTION
from watchbill.automations.definitions import (
    applied,
    daily_cost,
    description,
    file_links,
    files,
    outrunning,
)
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.files import Written
from watchbill.automations.engine import Engine
from watchbill.automations.events import chains, listing, sources
from watchbill.automations.events import files as watching
from watchbill.automations.events.listing import File
from watchbill.automations.operations import changes, checking
from watchbill.automations.operations.changes import Effect
from watchbill.automations.operations.checking import Checked
from watchbill.automations.states import AutomationState
from watchbill.automations.views import events, summaries
from watchbill.automations.views.summaries import Summary
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput, Refused
from watchbill.base.phrases import some
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import Invalid, Problem, user_path
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.policy import audit, settings
from watchbill.sandbox import overview, writes
from watchbill.schedule import warnings_about
from watchbill.schedule.phrases import understand


class Applied(Summary):
    effect: Effect
    budget: str = ""
    """In words."""
    cost: str | None = None
    """The most that its schedule can cost in a day, in words."""
    sandbox: str = ""
    """What it can reach, in words. Empty if no model steers anything."""
    notes: tuple[str, ...] = ()
    diff: str = ""
    """For a dry run: how its settings would change."""


class _TakeBack(Exception):
    """Ends the transaction of a dry run, which thus makes every check that a real one does."""


def apply(
    engine: Engine,
    written: Sequence[Written],
    *,
    dry_run: bool = False,
    prune: bool = False,
    expected: Mapping[str, str | None] | None = None,
) -> list[Applied]:
    """Apply all of these, or none. A folder stands for the automations that are directly in it.

    With `prune`, delete those that came from one of the folders and are no longer in it.
    `expected` is an editor's: by id, the digest that it means to replace, or None for a new one.
    """
    folders = {path: _came_from(engine, path) for path in filter(None, map(_as_folder, written))}
    if prune and not folders:
        remedy = "Give the folder that holds the files, or leave out --prune."
        raise BadInput("no-folder", "Only a folder can be pruned.", remedy)
    for folder, known in folders.items():
        _refuse_agents_files(engine, folder, known)
    batch = checking.to_apply(engine, _with_files(written, folders, may_be_empty=prune))
    ids = [each.sealed.definition.id for each in batch]
    existing = dict(_existing_files(engine, batch))
    came_from = {
        name: (str(each.parsed.file), file_links.digest_of(each.parsed))
        for name, each in zip(ids, batch, strict=True)
        if each.parsed.file
    }
    with suppress(_TakeBack), engine.write() as ctx:
        settings.audit_changes(ctx.tx, ctx.config)
        before = _present(applied.by_id(ctx.tx, ids))
        if expected:
            _take_over(ctx, expected, before)
        elif problems := list(_of_other_workspaces(batch, before)):
            raise Invalid.of(problems)
        gone = _prune(ctx, list(folders), set(ids)) if prune else {}
        effects = _store(ctx, batch)
        file_links.record(ctx.tx, came_from)
        for name, found in existing.items():
            watching.take_note(ctx, name, found)
        after = applied.by_id(ctx.tx, [*ids, *gone])
        outrun = outrunning.warnings(ctx.tx, ctx.config, [each.sealed.definition for each in batch])
        if dry_run:
            raise _TakeBack

    secrets, machine = engine.instance.secrets(), cache(overview.notes)
    answers = []
    for checked, effect in zip(batch, effects, strict=True):
        definition = checked.sealed.definition
        notes = [*_cautions(checked, secrets, ctx.tx.now), outrun.get(definition.id)]
        if description.needs_backend(definition, ctx.config):
            notes += machine(description.works_in_place(definition, ctx.config))
        answer = _described(after[definition.id], effect, definition, ctx.config)
        if dry_run and effect is not Effect.UNCHANGED:
            old = before[definition.id].definition if definition.id in before else None
            answer = answer.but(diff=description.diff(old, definition, ctx.config, context=2))
        answers.append(answer.but(notes=tuple(filter(None, notes))))
    for name, losses in gone.items():
        summary = dict(summaries.summarise(after[name]))
        answers.append(Applied(**summary, effect=Effect.DELETED, notes=tuple(losses)))
    return answers


def _as_folder(written: Written) -> Path | None:
    path = user_path(written) if isinstance(written, str | os.PathLike) else None
    return path if path and os.path.isdir(path) else None  # noqa: PTH112


def _came_from(engine: Engine, folder: Path) -> set[Path]:
    with engine.instance.ledger.read() as tx:
        return set(applied.files_in(tx, folder.resolve()).values())


def _refuse_agents_files(engine: Engine, folder: Path, known: set[Path]) -> None:
    """Beside other documents, no rule by name can keep an agent from writing an automation."""
    new = (
        path for path in files.in_folder(folder, known) if folder.resolve() / path.name not in known
    )
    if found := writes.left_by_runs(engine.instance.home, new):
        message = f"A run wrote {some([str(path) for path in found])}."
        remedy = "Read it, and apply it by its own name if you want it. Otherwise remove it."
        raise BadInput("written-by-a-run", message, remedy)


def _with_files(
    written: Sequence[Written], folders: dict[Path, set[Path]], *, may_be_empty: bool
) -> list[Written]:
    """Each folder gives way to its files."""
    expanded: list[Written] = []
    for each in written:
        folder = _as_folder(each)
        found = [each] if folder is None else list(files.in_folder(folder, folders[folder]))
        if not (found or may_be_empty):
            remedy = "Name the folder that holds the files. Its subfolders are not searched."
            raise BadInput("no-automations", f"There is no automation in {folder}.", remedy)
        expanded += found
    return expanded


def _present(found: dict[str, Automation]) -> dict[str, Automation]:
    return {name: each for name, each in found.items() if each.state is not AutomationState.DELETED}


def _take_over(
    ctx: WriteContext, expected: Mapping[str, str | None], live: dict[str, Automation]
) -> None:
    """An editor may move what it saw to another workspace, and let go of a file that is gone."""
    for name, digest in expected.items():
        if digest != (live[name].digest if name in live else None):
            raise Refused("version-conflict", f"{name!r} has just changed.", "Look at it again.")
    links = file_links.look(ctx.tx, list(live.values()))
    gone = [name for name, link in links.items() if link.state is file_links.FileState.MISSING]
    changes.record_files(ctx, dict.fromkeys(gone))
    file_links.forget(ctx.tx, gone)


def _of_other_workspaces(
    batch: Sequence[Checked], live: dict[str, Automation]
) -> Iterator[Problem]:
    """Only the file that an automation came from may move it to another workspace."""
    for checked in batch:
        definition, file = checked.sealed.definition, checked.parsed.file
        holder = live.get(definition.id)
        if holder is None or holder.system_owner or holder.workspace == definition.workspace:
            continue
        if file is None or holder.file != str(file):
            taken = BadInput(
                "id-taken",
                f"{holder.id!r} is the id of an automation in {holder.workspace}.",
                f"Give this one another id. To replace that one: watchbill delete {holder.id}",
            )
            yield from checked.parsed.source.blame(["id"], taken).problems


def _existing_files(
    engine: Engine, batch: Sequence[Checked]
) -> Iterator[tuple[str, dict[str, File]]]:
    """Folders are listed before the ledger is locked."""
    for each in batch:
        definition = each.sealed.definition
        try:
            if definition.on and definition.on.files:
                yield definition.id, watching.already_there(engine, definition)
        except BadInput as error:
            raise each.parsed.source.blame(["on", "files"], error) from error


def _prune(ctx: WriteContext, folders: Sequence[Path], kept: set[str]) -> dict[str, list[str]]:
    """Each that it deletes, with what else is lost by that."""
    came = {name for folder in folders for name in applied.files_in(ctx.tx, folder.resolve())}
    gone = {name: list(_losses(ctx.tx, name, came | kept)) for name in sorted(came - kept)}
    for automation in applied.by_id(ctx.tx, gone).values():
        changes.set_state(ctx, automation, AutomationState.DELETED, audit.OWNER)
    return gone


def _losses(tx: Tx, name: str, in_hand: set[str]) -> Iterator[str]:
    if waiting := events.waiting(tx, name, None):
        yield f"With it go the events that wait for it: {len(waiting):,}."
    for follower, _ in sources.followers(tx, [name]):
        if follower not in in_hand:
            yield f"{follower} runs after it. Change `after` there, and apply that again."


def _store(ctx: WriteContext, batch: Sequence[Checked]) -> list[Effect]:
    by_id = {each.sealed.definition.id: each.parsed for each in batch}
    try:
        effects = changes.apply(ctx, [each.sealed for each in batch], audit.OWNER)
    except changes.ScheduleIsOver as error:
        raise by_id[error.automation_id].source.blame(["schedule"], error) from error
    for each in batch:
        try:
            chains.require_sound(ctx.tx, each.sealed.definition)
        except BadInput as error:
            raise each.parsed.source.blame(["on", "after"], error) from error
    changes.record_files(ctx, {name: each.file for name, each in by_id.items() if each.file})
    return effects


def _described(stored: Automation, effect: Effect, what: Definition, config: Config) -> Applied:
    return Applied(
        **dict(summaries.summarise(stored)),
        effect=effect,
        budget=description.budget_words(what, config),
        cost=daily_cost.in_words(what, config),
        sandbox=description.sandbox_words(what, config),
    )


def _cautions(checked: Checked, secrets: Secrets, now: datetime) -> Iterator[str]:
    """What the owner should know on applying a definition, though none of it is an error."""
    definition = checked.sealed.definition
    if isinstance(words := checked.parsed.get("schedule"), str):
        yield from understand(words).assumptions
    if definition.schedule:
        yield from warnings_about(definition.schedule, now)
    if webhook := definition.on and definition.on.webhook:
        path = f"/api/v1/automations/{quote(definition.id)}/webhook"
        yield f"Have the sender post to {path} at the console's address."
        if not secrets.get(webhook.secret_env):
            yield f"{webhook.secret_env} is not set here. Put it in secrets.env in the home."
    for folder in sorted({each.path for each in listing.folders(definition)}):
        if not os.path.isdir(folder):  # noqa: PTH112
            yield f"It watches {folder}, which is not there yet."
    if agent := definition.agent:
        variable = None if definition.queue else agent.model.api_key_env
        if variable and not secrets.get(variable):
            yield f"{variable} is not set here. Put it in secrets.env in the home."
        yield from agent.weaker
        if definition.limits.max_total_tokens or definition.limits.max_cost:
            yield CAP_CAUTION
