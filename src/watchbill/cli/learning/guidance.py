"""Commands for advice to automations that keep missing."""

from typing import Annotated

import typer

from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.base.interrupts import stopping_on_signals
from watchbill.base.phrases import count
from watchbill.cli.output import Json, fields, local, print_json, say, show
from watchbill.cli.owner.decisions import show_filed
from watchbill.cli.session import AutomationId, as_owner, assembled
from watchbill.learning.guidance import advice, analyst, candidates, rules
from watchbill.learning.guidance.rules import Rule

commands = typer.Typer()


@commands.command("list")
def list_rules(
    retired_too: Annotated[bool, typer.Option("--all", help="Retired rules too.")] = False,
    as_json: Json = False,
) -> None:
    """List the rules, each with how it has done."""
    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        found = rules.listed(tx, retired_too=retired_too)
    if as_json:
        print_json(found)
    elif not found:
        say("There is no advice. To see who could use some: watchbill guidance candidates")
    for number, rule in enumerate([] if as_json else found):
        if number:
            say()
        _print_rule(rule)


@commands.command("candidates")
def list_candidates(as_json: Json = False) -> None:
    """List the automations whose verdicts call for advice."""
    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        found = candidates.listed(tx)
    if as_json:
        print_json(found)
    elif found:
        fields((each.automation_id, f"{each.recent}, in {each.scope.workspace}") for each in found)
        say('\nwatchbill guidance advise ID "..."    or    watchbill guidance draft ID')
    else:
        say("There is no candidate. That takes 5 recent verdicts, of which 40% missed.")


@commands.command()
def advise(
    automation: AutomationId,
    text: Annotated[str, typer.Argument(metavar="ADVICE", help="What to do differently.")],
    as_json: Json = False,
) -> None:
    """Propose advice of your own for a candidate."""
    with as_owner("write advice") as assembly:
        show_filed(assembly, advice.propose(assembly.engine, automation, text).id, as_json)


@commands.command()
def draft(automation: AutomationId, as_json: Json = False) -> None:
    """Have one tool-less run propose advice, from the misses and your comments."""
    with as_owner("have advice drafted") as assembly:
        coordinator = Coordinator(assembly.engine)
        with stopping_on_signals(coordinator.stop, pass_on=True):
            proposal = analyst.draft(assembly.engine, coordinator, automation)
        show_filed(assembly, proposal.id, as_json)


@commands.command()
def retire(
    rule: Annotated[str, typer.Argument(metavar="RULE|ID", help="A rule, or its automation.")],
    as_json: Json = False,
) -> None:
    """Take a rule out of the prompt, for good."""
    with as_owner("retire advice") as assembly, assembly.instance.ledger.write() as tx:
        retired = rules.retire(tx, rule)
    show(retired, as_json, _print_rule)


def _print_rule(rule: Rule) -> None:
    fields(
        [
            ("rule", f"{rule.id} for {rule.automation_id} is {rule.state}"),
            ("not in use", rule.out_of_reach and f"Its automation {rule.out_of_reach.words}."),
            ("advice", rule.advice),
            ("before it", rule.baseline),
            ("with it", f"{rule.attributed}; sent in {count(rule.exposures, 'run')}"),
            ("finding", "It does not help." if rule.unhelpful else None),
            ("retired", rule.retired_at and f"{local(rule.retired_at)} by {rule.retired_by}"),
        ]
    )
