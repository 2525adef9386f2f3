"""Commands for the owner's taste in style."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.resolve import resolve_scope
from watchbill.automations.write_context import WriteContext
from watchbill.base.phrases import count
from watchbill.cli.output import Json, fields, local, print_json, say, show, table
from watchbill.cli.session import RunId, as_owner
from watchbill.learning.preferences import owner
from watchbill.learning.preferences.catalog import CATALOG
from watchbill.learning.preferences.hypotheses import Hypothesis
from watchbill.learning.preferences.owner import Profile

commands = typer.Typer()

Workspace = Annotated[Path, typer.Option(metavar="DIR", help="The scope's workspace.")]
Preset = Annotated[str, typer.Option(metavar="NAME", help="The scope's preset.")]
Key = Annotated[str, typer.Argument(metavar="KEY", help="Such as verbosity.")]
Setting = Annotated[str, typer.Argument(metavar="KEY=VALUE", help="Such as verbosity=concise.")]


@commands.command()
def catalog(as_json: Json = False) -> None:
    """List every preference that there can be."""
    if as_json:
        print_json([{"key": key, **vars(topic)} for key, topic in CATALOG.items()])
        return
    rows = [
        (key, f"{topic.tier} ({topic.tier.name.lower()})", ", ".join(topic.sentences))
        for key, topic in CATALOG.items()
    ]
    table(("KEY", "TIER", "VALUES"), rows, empty="")


@commands.command()
def choose(
    setting: Setting,
    workspace: Workspace = Path(),
    preset: Preset = "default",
    as_json: Json = False,
) -> None:
    """Choose a style outright. It replaces any other value of that key."""
    with _in_scope("choose a preference", workspace, preset) as (ctx, scope):
        profile = owner.choose(ctx, scope, setting)
    show(profile, as_json, _print_profile)


@commands.command()
def feedback(run_id: RunId, setting: Setting, as_json: Json = False) -> None:
    """Say how you would have liked one result. Recovery activates what you keep asking for."""
    with as_owner("give feedback") as assembly, assembly.engine.write() as ctx:
        profile = owner.feedback(ctx, run_id, setting)
    show(profile, as_json, _print_profile)


@commands.command("list")
def list_preferences(
    workspace: Workspace = Path(), preset: Preset = "default", as_json: Json = False
) -> None:
    """List what is active or being weighed in one scope."""
    with _in_scope("read preferences", workspace, preset) as (ctx, scope):
        profile = owner.profile(ctx.tx, scope)
    show(profile.hypotheses, as_json, lambda _: _print_profile(profile))


@commands.command()
def explain(
    key: Key, workspace: Workspace = Path(), preset: Preset = "default", as_json: Json = False
) -> None:
    """Show the signals behind one key, and what they add up to."""
    with _in_scope("read preferences", workspace, preset) as (ctx, scope):
        profile = owner.profile(ctx.tx, scope, key)
    show(profile.hypotheses, as_json, _print_reasons)


@commands.command()
def rollback(
    key: Annotated[str, typer.Argument(metavar="KEY[=VALUE]", help="Such as verbosity.")],
    workspace: Workspace = Path(),
    preset: Preset = "default",
    as_json: Json = False,
) -> None:
    """Drop one value, or all of a key. Only new signals can bring it back."""
    with _in_scope("roll a preference back", workspace, preset) as (ctx, scope):
        profile = owner.roll_back(ctx.tx, scope, key)
    show(profile, as_json, _print_profile)


@commands.command()
def pause(workspace: Workspace = Path(), preset: Preset = "default", as_json: Json = False) -> None:
    """Keep a scope's preferences out of prompts, and learn no more there."""
    _set_paused(workspace, preset, as_json, paused=True)


@commands.command()
def resume(
    workspace: Workspace = Path(), preset: Preset = "default", as_json: Json = False
) -> None:
    """End a pause."""
    _set_paused(workspace, preset, as_json, paused=False)


@commands.command()
def forget(
    workspace: Workspace = Path(),
    preset: Preset = "default",
    everywhere: Annotated[bool, typer.Option("--all", help="In every scope.")] = False,
    as_json: Json = False,
) -> None:
    """Delete all of a scope's preferences and signals."""
    with _in_scope("forget preferences", workspace, preset) as (ctx, scope):
        emptied = owner.forget_everywhere(ctx.tx) if everywhere else [owner.forget(ctx.tx, scope)]
    show(emptied, as_json, f"Forgot everything in {count(len(emptied), 'scope')}.")


@commands.command()
def export(as_json: Annotated[bool, typer.Option("--json", help="It always is.")] = False) -> None:
    """Print every scope's preferences and signals as JSON."""
    with as_owner("export preferences") as assembly, assembly.instance.ledger.read() as tx:
        print_json(owner.profiles(tx))


@contextmanager
def _in_scope(act: str, workspace: Path, preset: str) -> Iterator[tuple[WriteContext, Scope]]:
    with as_owner(act) as assembly, assembly.engine.write() as ctx:
        yield ctx, resolve_scope(workspace, preset, ctx.config)


def _set_paused(workspace: Path, preset: str, as_json: bool, *, paused: bool) -> None:
    with _in_scope("pause or resume preferences", workspace, preset) as (ctx, scope):
        profile = owner.set_paused(ctx.tx, scope, paused=paused)
    show(profile, as_json, _print_profile)


def _print_profile(profile: Profile) -> None:
    paused = ", paused" if profile.paused else ""
    say(f"{profile.scope.workspace} (preset {profile.scope.preset}){paused}")
    rows = [
        (each.setting, _state(each), f"{each.confidence:.0%}", each.sentence)
        for each in profile.hypotheses
    ]
    empty = "There are no preferences here. `watchbill preferences catalog` lists the choices."
    table(("PREFERENCE", "STATE", "CONFIDENCE", "SENTENCE"), rows, empty=empty)
    _print_waits(profile.hypotheses)
    if profile.proposal_id:
        say(f"\nThis one needs approval: watchbill approve {profile.proposal_id}")


def _print_reasons(known: tuple[Hypothesis, ...]) -> None:
    if not known:
        say("There are no signals for that key here.")
        return
    weighed = "{0}: confidence {1.confidence:.0%}, contradiction {1.contradiction:.0%}"
    fields((str(each.setting), weighed.format(_state(each), each)) for each in known)
    say()
    rows = [
        (local(each.at), each.kind, each.value, f"{each.weight:.2f}", (each.run_id or "")[:8])
        for each in known[0].signals
    ]
    table(("WHEN", "KIND", "VALUE", "WEIGHT", "RUN"), rows, empty="Its signals have been purged.")
    _print_waits(known)


def _print_waits(known: tuple[Hypothesis, ...]) -> None:
    for each in known:
        if each.waits_for:
            say(f"\n{each.setting} waits for {each.waits_for}.")


def _state(hypothesis: Hypothesis) -> str:
    return "ready" if hypothesis.waits_for else hypothesis.state
