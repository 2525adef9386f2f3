"""Routes, which tie an owner and a scope to a channel."""

import sqlalchemy as sa

from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput, suggest
from watchbill.base.records import Record
from watchbill.config import Config
from watchbill.config.delivery import INBOX
from watchbill.config.policy import Action, Initiator, ResourceKind
from watchbill.ledger import Tx
from watchbill.ledger.schema import metadata, required
from watchbill.policy import audit, halt, owners
from watchbill.policy.owners import Owner
from watchbill.policy.rules import Decision, Permission, Request, Subject, decide_granted

confirmed_addresses = sa.Table(
    "confirmed_addresses",
    metadata,
    sa.Column("channel", sa.Text, primary_key=True),
    required("digest", sa.Text),
)


class Route(Record):
    channel: str
    workspace: str
    preset: str
    authority: str
    """Changes with the owner and the destination, and not with a secret's value."""


def route_to(channel: str, config: Config, owner: Owner, workspace: str, preset: str) -> Route:
    _require_known(channel, config)
    authority = _authority(channel, config, owner.version, workspace, preset)
    return Route(channel=channel, workspace=workspace, preset=preset, authority=authority)


def notice_route(tx: Tx, config: Config, workspace: str, preset: str) -> Route:
    """Where a notice goes that no automation's definition has a route for."""
    return route_to(config.approvals_to or INBOX, config, owners.current(tx), workspace, preset)


def is_live(route: Route, config: Config, owner: Owner) -> bool:
    """Whether the route still leads to the same owner at the same destination."""
    return _was_made_for(route, config, owner.version)


def is_for_former_owner(route: Route, config: Config, owner: Owner) -> bool:
    """Whether its owner has changed, and its destination has not."""
    return any(_was_made_for(route, config, version) for version in range(owner.version))


def is_usable(tx: Tx, route: Route, config: Config, owner: Owner) -> bool:
    """Whether it is live, or the owner has confirmed the address that its channel has now."""
    if is_live(route, config, owner):
        return True
    confirmed = confirmed_addresses.select().filter_by(**_address(route.channel, config, owner))
    return bool(tx.row(confirmed)) and not is_for_former_owner(route, config, owner)


def confirm_address(tx: Tx, config: Config, channel: str) -> None:
    """Whatever was set up with an earlier address of the channel goes to this one from now on."""
    _require_known(channel, config)
    address = _address(channel, config, owners.require_paired(tx))
    tx.execute(confirmed_addresses.delete().filter_by(channel=channel))
    tx.insert(confirmed_addresses, [address])
    audit.record(tx, [audit.Event(audit.OWNER, "confirm", f"channel:{channel}", "done")])


def destination(channel: str, config: Config) -> str:
    """It may hold a token, so only a digest of it is ever stored."""
    settings = config.channels.get(channel)
    # An Apprise URL is itself a secret, so the name of its variable stands for the destination.
    return f"{settings.webhook} {settings.apprise_env}" if settings else ""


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


def _require_known(channel: str, config: Config) -> None:
    if channel != INBOX and channel not in config.channels:
        remedy = suggest(channel, [INBOX, *config.channels])
        message = f"There is no channel {channel!r} in config.toml."
        raise BadInput("unknown-channel", message, remedy)


def _address(channel: str, config: Config, owner: Owner) -> dict[str, str]:
    digest = derive_id(str(owner.version), channel, destination(channel, config))
    return {"channel": channel, "digest": digest}


def _was_made_for(route: Route, config: Config, owner_version: int) -> bool:
    return route.authority == _authority(
        route.channel, config, owner_version, route.workspace, route.preset
    )


def _authority(channel: str, config: Config, version: int, workspace: str, preset: str) -> str:
    return derive_id(str(version), workspace, preset, channel, destination(channel, config))
