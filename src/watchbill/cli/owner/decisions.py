"""Commands for the owner's decisions, and for saying who the owner is."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, fields, local, say, show
from watchbill.cli.session import RunId, assembled, opened, reading, remind_of_daemon

if TYPE_CHECKING:
    from watchbill.app.assembly import Assembly
    from watchbill.app.proposal_views import ProposalView
    from watchbill.policy.owners import Owner
    from watchbill.review.undoing import Undone

commands = typer.Typer()
owner = typer.Typer(help="Show, replace or revoke the owner.", no_args_is_help=True)
commands.add_typer(owner, name="owner")

ProposalId = Annotated[
    str, typer.Argument(metavar="ID|RUN", help="A proposal's id or a run's, or the start of it.")
]
Reason = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Kept in the record. The job's next run is told.")
]


@commands.command()
def pending(
    proposal: Annotated[
        str | None, typer.Argument(metavar="ID", help="Show this one, even if it has ended.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what waits for your approval: the work of runs, and proposals."""
    with reading() as watchbill:
        if proposal is None:
            show(watchbill.pending(), as_json, _print_all)
        else:
            show(watchbill.proposal(proposal), as_json, _print_proposal)


@commands.command()
def approve(
    proposal: ProposalId,
    digest: Annotated[
        str | None, typer.Option(metavar="SHA256", help="Refuse unless it has this hash.")
    ] = None,
    unverified: Annotated[
        bool, typer.Option("--unverified", help="Land a run's work though its check does not pass.")
    ] = False,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="N,N", help="Held calls that are not to be made.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Merge a run's work and make its held calls, or make the change that was proposed."""
    numbers = " ".join(leave_out or ()).replace(",", " ").split()
    if not all(number.isdecimal() and len(number) < 10 for number in numbers):
        raise typer.BadParameter("Give numbers, such as 2,3.", param_hint="--leave-out")
    with opened() as watchbill:
        decided = watchbill.approve(
            proposal, digest=digest, unverified=unverified, leave_out=set(map(int, numbers))
        )
        show(decided, as_json, partial(_print_decision, wanted="approved"))
        if decided.next_times or (decided.kind, decided.state) == ("promotion", "approved"):
            remind_of_daemon(watchbill)
    calls = decided.decision.calls if decided.decision else ()
    if _standing(decided) != "approved" or any(call.state == "failed" for call in calls):
        raise typer.Exit(1)


@commands.command()
def reject(
    proposal: ProposalId,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Reject a run's work or a proposal."""
    with opened() as watchbill:
        decided = watchbill.reject(proposal, reason=reason)
    show(decided, as_json, partial(_print_decision, wanted="rejected"))
    if decided.state != "rejected":
        raise typer.Exit(1)


@commands.command()
def undo(run_id: RunId, reason: Reason = None, as_json: Json = False) -> None:
    """Take back a run's work that was merged, or that it did in place."""
    with opened() as watchbill:
        show(watchbill.undo(run_id, reason=reason), as_json, _print_undone)


@owner.command("show")
def show_owner(as_json: Json = False) -> None:
    """Show who the owner is."""
    from watchbill.policy import owners

    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        found = owners.current(tx)
    show(found, as_json, _print_owner)


@owner.command()
def pair(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the new owner.")],
    as_json: Json = False,
) -> None:
    """Hand over to a new owner. Proposals and routes lapse; the work of runs goes on waiting."""
    from watchbill.app import decisions

    require_owner("replace the owner")
    with assembled() as assembly:
        paired = decisions.pair_owner(assembly, name)
    show(paired, as_json, _print_owner)
    if not as_json:
        say("Apply each automation again, so that its results reach this owner.")


@owner.command()
def revoke(as_json: Json = False) -> None:
    """Leave Watchbill without an owner: nothing is applied, approved or delivered."""
    from watchbill.policy import owners

    require_owner("revoke the owner")
    with assembled() as assembly, assembly.instance.ledger.write() as tx:
        revoked = owners.revoke(tx)
    show(revoked, as_json, _print_owner)


def show_filed(assembly: "Assembly", proposal_id: str, as_json: bool) -> None:
    """For a command that has just filed a proposal."""
    from watchbill.app import proposal_views

    with assembly.instance.ledger.read() as tx:
        show(proposal_views.find(tx, proposal_id), as_json, _print_proposal)


def _print_all(proposals: "list[ProposalView]") -> None:
    if not proposals:
        say("Nothing is waiting for a decision.")
    for number, proposal in enumerate(proposals):
        if number:
            say(f"\n{'-' * 72}\n")
        _print_proposal(proposal)


def _print_proposal(proposal: "ProposalView") -> None:
    waiting = proposal.state == "pending"
    fields(
        [
            ("proposal", f"{proposal.id}: {proposal.summary}"),
            ("from", f"{proposal.requester} in {proposal.workspace}"),
            ("run", proposal.work and proposal.work.short_id),
            ("expires", local(proposal.expires_at) if waiting and proposal.expires_at else None),
            ("state", None if waiting else proposal.state),
            ("reason", proposal.reason),
            ("would run", "\n".join(map(local, proposal.next_times))),
        ]
    )
    say(f"\n{proposal.diff}")
    if proposal.decision:
        say(f"\n{proposal.decision.words}")
    elif waiting:
        say(f"\nwatchbill approve {proposal.id}    or    watchbill reject {proposal.id}")


def _standing(proposal: "ProposalView") -> str:
    is_undone = proposal.decision and proposal.decision.state == "undone"
    return "undone" if is_undone and proposal.state == "approved" else proposal.state


def _print_decision(proposal: "ProposalView", wanted: str) -> None:
    say(f"{proposal.id} is {_standing(proposal)}: {proposal.summary}.")
    if proposal.decision:
        if _standing(proposal) not in (wanted, "pending"):
            say("Nothing was changed." if proposal.state != "conflicted" else proposal.reason or "")
        say(proposal.decision.words)
        if stays := proposal.decision.not_undone:
            fields([("not undone", "\n".join(stays))])
    elif proposal.state in ("conflicted", "expired", "withdrawn"):
        cause = proposal.reason or f"Its time ran out at {local(proposal.expires_at)}."
        say(f"{cause} Nothing was changed. If it is still wanted, have it proposed again.")
    elif proposal.state != wanted:
        say("That was decided earlier, and stands. Nothing was changed.")
    if proposal.next_times:
        fields([("next", "\n".join(map(local, proposal.next_times)))])


def _print_undone(undone: "Undone") -> None:
    from watchbill.base.phrases import some

    say(undone.words)
    rows = [
        ("put back", some(undone.files, 20, "\n")),
        ("not undone", "\n".join(undone.not_undone)),
        ("saved", undone.saved_in and f"what may have been your own edits, in {undone.saved_in}"),
    ]
    if undone.files or undone.not_undone:
        fields(rows)


def _print_owner(found: "Owner") -> None:
    state = "was revoked as the owner" if found.revoked else "is the owner"
    say(f"{found.name} {state} (version {found.version}).")
