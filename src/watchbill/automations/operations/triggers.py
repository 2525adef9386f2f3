"""Runs that are asked for now and left to the daemon: by the owner, or by an event from outside.

An event chooses only the moment. Its payload is data for the work, and everything that carries
authority comes from the applied definition. It passes the same policy, budget, overlap rule and
circuit as a scheduled run.
"""

import uuid

from watchbill.automations.definitions.applied import Automation
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.runs import history
from watchbill.automations.states import AutomationState, Mode, Trigger
from watchbill.automations.tables import run_events
from watchbill.automations.views import browsing
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import derive_id, digest_bytes
from watchbill.base.errors import BadInput, Refused
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import audit

MAX_PAYLOAD_BYTES = 64 * 1024
MAX_KEY_LENGTH = 200
SKIPPED = "skipped"


class Triggered(Record):
    """What became of a request. It holds no output, so whoever sent an event may be told."""

    automation_id: str
    run_id: str
    status: str
    """The run's status, or `skipped`."""
    skip_reason: str | None
    replayed: bool


def on_event(engine: Engine, automation_id: str, payload: str, key: str | None) -> Triggered:
    """Queue a run of an active automation. The same key again queues nothing."""
    payload, fingerprint = checked_payload(engine, payload)
    event_id = derive_id(storable(automation_id), checked_key(key))
    with engine.write() as ctx:
        tx = ctx.tx
        if earlier := tx.row(run_events.select().filter_by(id=event_id)):
            if earlier.digest != fingerprint:
                message = "That key was used for another event."
                raise Refused("key-conflict", message, "Use a new key.")
            return _standing(tx, automation_id, earlier.run_id, replayed=True)
        automation = browsing.automation(tx, automation_id)
        _require_open_to_events(automation)
        run_id = _submit(ctx, automation, Trigger.EVENT, Mode.PRODUCTION, event_id)
        triggered = _standing(tx, automation_id, run_id, replayed=False)
        kept = payload if payload and not triggered.skip_reason else None
        event = {"id": event_id, "run_id": run_id, "digest": fingerprint, "payload": kept}
        tx.insert(run_events, [event | {"received_at": tx.now}])
        return triggered


def run_now(engine: Engine, automation_id: str, mode: Mode, key: str | None) -> history.FullRun:
    """The owner's own run, which a paused automation may have too."""
    checked = checked_key(key)
    with engine.write() as ctx:
        automation = browsing.automation(ctx.tx, automation_id)
        run_id = _submit(ctx, automation, Trigger.MANUAL, mode, checked)
    with engine.instance.ledger.read() as tx:
        return requests.outcome(tx, run_id, automation_id)


def probe_now(engine: Engine, automation_id: str, key: str | None) -> history.FullRun:
    operation = derive_id("owner", storable(automation_id), checked_key(key))
    with engine.write() as ctx:
        automation = browsing.automation(ctx.tx, automation_id)
        armed = requests.arm_probe(ctx, automation, operation_id=operation, actor=audit.OWNER)
    with engine.instance.ledger.read() as tx:
        return requests.outcome(tx, armed.run_id, automation_id)


def _submit(
    ctx: WriteContext, automation: Automation, trigger: Trigger, mode: Mode, key: str
) -> str:
    definition, digest = automation.readable_definition(), automation.digest
    return requests.submit(
        ctx, definition, digest, trigger=trigger, mode=mode, requester=None, key=key
    )


def checked_payload(engine: Engine, payload: str) -> tuple[str, str]:
    """An event's text as it may be stored, and a digest of it as it was sent."""
    payload = storable(payload)
    if len(payload.encode()) > MAX_PAYLOAD_BYTES:
        message = f"The event is larger than {MAX_PAYLOAD_BYTES:,} bytes."
        raise BadInput("event-too-large", message, "Send only the part that matters.")
    return engine.instance.secrets().redact(payload.strip()), digest_bytes(payload.encode())


def checked_key(key: str | None) -> str:
    if key is not None and not (0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        remedy = f"Use 1 to {MAX_KEY_LENGTH} printable characters."
        raise BadInput("invalid-key", "That is not an idempotency key.", remedy)
    return key or uuid.uuid4().hex


def _require_open_to_events(automation: Automation) -> None:
    name = automation.id
    if automation.system_owner:
        message = f"{name} is Watchbill's own, so no event can start it."
        raise Refused("system-owned", message, "Trigger an automation that you have applied.")
    if automation.state is not AutomationState.ACTIVE:
        message = f"{name} is {automation.state}, so it takes no events."
        raise Refused("paused", message, f"The owner can run `watchbill resume {name}`.")


def _standing(tx: Tx, automation_id: str, run_id: str, *, replayed: bool) -> Triggered:
    reason = history.skip_reason(tx, run_id)
    return Triggered(
        automation_id=automation_id,
        run_id=run_id,
        status=SKIPPED if reason else history.brief(tx, run_id).status,
        skip_reason=reason,
        replayed=replayed,
    )
