"""Routes, which tie an owner and a scope to a channel."""

from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput, suggest
from watchbill.base.records import Record
from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.config.policy import Action, Initiator, ResourceKind
from watchbill.ledger import Tx
from watchbill.policy import halt, owners
from watchbill.policy.owners import Owner
from watchbill.policy.rules import Decision, Permission, Request, Subject, decide_granted


class Route(Record):
    channel: str
    workspace: str
    preset: str
    authority: str
    """Changes with the owner and the destination, and not with a secret's value."""


def route_to(channel: str, config: Config, owner: Owner, workspace: str, preset: str) -> Route:
    if channel != INBOX and channel not in config.channels:
        remedy = suggest(channel, [INBOX, *config.channels])
        message = f"There is no channel {channel!r} in config.toml."
        raise BadInput("unknown-channel", message, remedy)
    authority = _authority(channel, config, owner, workspace, preset)
    return Route(channel=channel, workspace=workspace, preset=preset, authority=authority)


def notice_route(tx: Tx, config: Config, workspace: str, preset: str) -> Route:
    """Where a notice goes that no automation's definition has a route for."""
    return route_to(config.approvals_to or INBOX, config, owners.current(tx), workspace, preset)


def is_live(route: Route, config: Config, owner: Owner) -> bool:
    """Whether the route still leads to the same owner at the same destination."""
    return route.authority == _authority(
        route.channel, config, owner, route.workspace, route.preset
    )


def is_missing(route: Route, config: Config) -> bool:
    """Whether its channel has left the configuration. It may come back, so messages wait."""
    return route.channel != INBOX and route.channel not in config.channels


def may_send(
    tx: Tx,
    config: Config,
    sender: Subject,
    channel: str,
    initiator: Initiator = Initiator.BACKGROUND,
) -> Decision:
    """Setting up a channel grants its use, so only the halt or a deny rule says no."""
    request = Request(sender, Permission(Action.SEND, ResourceKind.CHANNEL, channel), initiator)
    return decide_granted(request, halted=halt.current(tx) is not None, rules=config.rules)


def _authority(channel: str, config: Config, owner: Owner, workspace: str, preset: str) -> str:
    settings = config.channels.get(channel)
    # An Apprise URL is itself a secret, so the name of its variable stands for the destination.
    destination = f"{settings.webhook} {settings.apprise_env}" if settings else ""
    return derive_id(str(owner.version), workspace, preset, channel, destination)
