"""Showing the owner which channels there are, and whether one works."""

import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit

from watchbill.base.errors import Refused
from watchbill.base.secrets import Secrets
from watchbill.config.delivery import INBOX, Channel
from watchbill.config.policy import Initiator, SubjectKind
from watchbill.delivery import channels, inbox, routes
from watchbill.delivery.messages import Letter, Message, MessageKind
from watchbill.delivery.reasons import remedy_for
from watchbill.instance import Instance
from watchbill.policy import audit, owners
from watchbill.policy.rules import Subject

_TITLE = "Watchbill test"


@dataclass(frozen=True)
class ChannelSummary:
    name: str
    kind: str
    host: str | None = None
    """A webhook's host and port. The rest of its address may hold a token."""
    variable: str | None = None
    """The name of its signing secret or Apprise URL."""
    variable_is_set: bool | None = None


@dataclass(frozen=True)
class ChannelTest:
    channel: str
    accepted: bool
    error: str | None = None
    remedy: str | None = None


def list_channels(instance: Instance) -> list[ChannelSummary]:
    secrets = instance.secrets()
    configured = instance.config.load().channels.items()
    outside = [_summary(name, channel, secrets) for name, channel in configured]
    return [ChannelSummary(INBOX, "inbox"), *outside]


def try_channel(instance: Instance, name: str) -> ChannelTest:
    """Send one test message now. It skips the outbox, so a failure leaves no dead letter."""
    config = instance.config.load()
    sender = Subject(SubjectKind.SYSTEM, "channel-test", str(instance.home.path))
    text = f"The channel {name} works."
    test_id = uuid.uuid4().hex
    with instance.ledger.write() as tx:
        route = routes.route_to(name, config, owners.current(tx), sender.workspace, "default")
        if name == INBOX:
            inbox.put(tx, [Message(MessageKind.NOTICE, test_id, sender, route, _TITLE, text)])
            return ChannelTest(name, accepted=True)
        decision = routes.may_send(tx, config, sender, name, Initiator.FOREGROUND)
        audit.record(tx, [decision.event()])
    if not decision.allowed:
        raise Refused(decision.ground, decision.message, decision.remedy)
    letter = Letter(test_id, MessageKind.NOTICE, test_id, sender, _TITLE, text, 1, tx.now)
    if failure := channels.send(instance, config.channels[name], letter):
        return ChannelTest(name, False, failure.reason, remedy_for(failure.reason))
    return ChannelTest(name, accepted=True)


def _summary(name: str, channel: Channel, secrets: Secrets) -> ChannelSummary:
    variable = channel.secret_env or channel.apprise_env
    return ChannelSummary(
        name,
        kind="webhook" if channel.webhook else "apprise",
        host=urlsplit(channel.webhook).netloc.rpartition("@")[2] if channel.webhook else None,
        variable=variable,
        variable_is_set=bool(secrets.get(variable)) if variable else None,
    )
