"""Runs that are asked for now and left to the daemon: by the owner, or by an event from outside."""

import logging
import threading
import uuid

from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.events import queue, webhooks
from watchbill.automations.events.queue import Event
from watchbill.automations.events.webhooks import BadSignature, Handshake
from watchbill.automations.operations import changes
from watchbill.automations.runs import history
from watchbill.automations.states import AutomationState, Mode, SourceKind, Trigger
from watchbill.automations.views import browsing
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput, Refused
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import audit

logger = logging.getLogger(__name__)

MAX_KEY_LENGTH = 200
SKIPPED = "skipped"

_ONE_SENDER = threading.Lock()
"""A burst lines up here. At the ledger's lock it would time out, and crowd the scheduler out."""


class Triggered(Record):
    """What became of a request. It holds no output, so whoever sent an event may be told."""

    automation_id: str
    run_id: str
    status: str
    """The run's status, or `skipped`."""
    skip_reason: str | None
    replayed: bool


class Ignored(Record):
    """A signed delivery that `events` does not list."""

    automation_id: str
    event: str
    status: str = "ignored"


def on_event(engine: Engine, automation_id: str, payload: str, key: str | None) -> Triggered:
    """Queue a run of an active automation. The same key again queues nothing."""
    event = Event.of((checked_key(key),), "trigger", payload, engine.instance.secrets())
    return _receive(engine, automation_id, event, from_caller=True)


def on_webhook(
    engine: Engine, automation_id: str, request: webhooks.Request
) -> Triggered | Ignored | Handshake:
    with engine.instance.ledger.read() as tx:
        found = applied.by_id(tx, [automation_id]).get(automation_id)
    definition = found.definition if found and found.state is not AutomationState.DELETED else None
    if not (definition and definition.on and (webhook := definition.on.webhook)):
        raise BadSignature
    try:
        secrets = engine.instance.secrets()
    except BadInput as error:  # Its words are not for a stranger.
        logger.warning("A webhook for %s is refused. %s", automation_id, error)
        raise BadSignature from None
    if not (secret := secrets.get(webhook.secret_env)):
        logger.warning("%s is not set, so a webhook is refused.", webhook.secret_env)
        raise BadSignature
    sent = webhooks.read(webhook.kind, secret, request, tx.now)
    if isinstance(sent, Handshake):
        return sent
    if not (webhook.wants(sent.name) or (sent.other_name and webhook.wants(sent.other_name))):
        return Ignored(automation_id=automation_id, event=queue.as_stored(sent.name))
    name = f"{webhook.kind} {sent.name or sent.other_name}".strip()
    event = Event.of((SourceKind.WEBHOOK, sent.id), name, sent.payload, secrets)
    return _receive(engine, automation_id, event, from_caller=False)


def _receive(engine: Engine, automation_id: str, event: Event, *, from_caller: bool) -> Triggered:
    with _ONE_SENDER, engine.write() as ctx:
        if earlier := queue.earlier(ctx.tx, automation_id, event):
            if from_caller and earlier.digest != event.digest:
                message = "That key was used for another event."
                raise Refused("key-conflict", message, "Use a new key.")
            return _standing(ctx.tx, automation_id, earlier.run_id, replayed=True)
        automation = browsing.automation(ctx.tx, automation_id)
        if from_caller or automation.state is AutomationState.DELETED:
            queue.require_open(ctx, automation)
        else:  # GitHub never sends a refused delivery again, so it waits out a pause or a halt.
            queue.require_room(ctx, automation.id)
        (run_id,) = queue.accept(ctx, automation, [event])
        return _standing(ctx.tx, automation_id, run_id, replayed=False)


def run_now(engine: Engine, automation_id: str, mode: Mode, key: str | None) -> history.FullRun:
    """The owner's own run, which a paused automation may have too."""
    checked = checked_key(key)
    with engine.write() as ctx:
        automation = browsing.automation(ctx.tx, automation_id)
        changes.require_turned_on(automation, mode)
        definition, digest = automation.readable_definition(), automation.digest
        run_id = requests.submit(
            ctx, definition, digest, trigger=Trigger.MANUAL, mode=mode, requester=None, key=checked
        )
    with engine.instance.ledger.read() as tx:
        return requests.outcome(tx, run_id, automation_id)


def probe_now(engine: Engine, automation_id: str, key: str | None) -> history.FullRun:
    operation = derive_id("owner", storable(automation_id), checked_key(key))
    with engine.write() as ctx:
        automation = browsing.automation(ctx.tx, automation_id)
        armed = requests.arm_probe(ctx, automation, operation_id=operation, actor=audit.OWNER)
    with engine.instance.ledger.read() as tx:
        return requests.outcome(tx, armed.run_id, automation_id)


def checked_key(key: str | None) -> str:
    if key is not None and not (0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        remedy = f"Use 1 to {MAX_KEY_LENGTH} printable characters."
        raise BadInput("invalid-key", "That is not an idempotency key.", remedy)
    return key or uuid.uuid4().hex


def _standing(tx: Tx, automation_id: str, run_id: str, *, replayed: bool) -> Triggered:
    reason = history.skip_reason(tx, run_id)
    return Triggered(
        automation_id=automation_id,
        run_id=run_id,
        status=SKIPPED if reason else history.brief(tx, run_id).status,
        skip_reason=reason,
        replayed=replayed,
    )
