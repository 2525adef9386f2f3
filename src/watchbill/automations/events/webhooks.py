"""What each sender of webhooks signs, how it names a delivery and an event, and its handshake.

No JSON is parsed before its signature has been checked.
"""

import hmac
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import unquote_to_bytes

import standardwebhooks
from standardwebhooks.webhooks import EmptyWebhookSecretError

from watchbill.automations.definitions.on import Sender
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput, Refused

_SLACK_TOLERANCE_SECONDS = 5 * 60
_NOT_STANDARD = (standardwebhooks.WebhookVerificationError, EmptyWebhookSecretError, ValueError)


@dataclass(frozen=True)
class Request:
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes

    def header(self, name: str) -> str:
        return self.headers.get(name, "").strip()

    @property
    def content(self) -> bytes:
        """A sender that is set to post a form puts the JSON in its one field."""
        is_form = self.header("content-type").startswith("application/x-www-form-urlencoded")
        if is_form and self.body.startswith(b"payload="):
            return unquote_to_bytes(self.body.removeprefix(b"payload=").replace(b"+", b" "))
        return self.body


@dataclass(frozen=True)
class Delivery:
    id: str
    """The same when it is sent again."""
    name: str
    """From the general to the particular, as in `workflow_run.completed.failure`."""
    other_name: str
    """Another by which the sender's docs know it."""
    payload: str


@dataclass(frozen=True)
class Handshake:
    body: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


class BadSignature(Refused):
    """The same for every cause, so that a stranger learns nothing, not even which ids exist."""

    def __init__(self) -> None:
        super().__init__(
            "bad-signature",
            "The request is not signed as this automation's webhook requires.",
            "Check the id in the address, and the kind and secret that [on] names.",
        )


def read(sender: Sender, secret: str, request: Request, now: datetime) -> Delivery | Handshake:
    if sender is Sender.STANDARD and (challenge := request.header("webhook-challenge")):
        with suppress(*_NOT_STANDARD):  # It comes unsigned, and the answer signs no delivery.
            answer = standardwebhooks.Webhook(secret).endpoint_verification_response(challenge)
            return Handshake(headers={"webhook-challenge-response": answer})
    if not _is_signed(sender, secret, request, now):
        raise BadSignature
    payload, header = decoded(request.content), request.header
    data = _parsed(payload)
    other_name = ""
    match sender:
        case Sender.GITHUB | Sender.GITEA:
            kind, action = header(f"x-{sender}-event"), _text(data, "action")
            if kind == "ping":
                return Handshake()
            delivery = header(f"x-{sender}-delivery")
            parts = [kind, action, _text(data, kind, "conclusion") * (action == "completed")]
            other_name = header("x-gitea-event-type")
        case Sender.GITLAB:
            # The last is shared by the events that a webhook's own effects cause.
            delivery = header("webhook-id") or header("idempotency-key")
            delivery = delivery or header("x-gitlab-event-uuid") + digest_bytes(request.body)
            details = (_text(data, "object_attributes", key) for key in ("action", "status"))
            parts = [_text(data, "object_kind"), next(filter(None, details), "")]
            other_name = header("x-gitlab-event")
        case Sender.SLACK:
            if _text(data, "type") == "url_verification":
                return Handshake(body={"challenge": _text(data, "challenge")})
            delivery = _text(data, "event_id")
            kind = _text(data, "event", "type") or _text(data, "type")
            parts = [kind, _text(data, "event", "subtype")]
        case Sender.STANDARD:
            delivery, parts = header("webhook-id"), [_text(data, "type")]
    name = ".".join(filter(None, parts))
    return Delivery(delivery or digest_bytes(request.body), name, other_name, payload)


def _is_signed(sender: Sender, secret: str, request: Request, now: datetime) -> bool:
    def signature(message: bytes) -> str:
        return hmac.new(secret.encode(), message, "sha256").hexdigest()

    def has(header: str, expected: str) -> bool:
        return hmac.compare_digest(request.header(header).encode("latin-1"), expected.encode())

    match sender:
        case Sender.GITHUB:
            return has("x-hub-signature-256", f"sha256={signature(request.body)}")
        case Sender.GITEA:  # Of a form, it signs only the JSON.
            return has("x-gitea-signature", signature(request.content))
        case Sender.GITLAB:  # Its secret token, or its signing token.
            return has("x-gitlab-token", secret) or _is_standard(secret, request)
        case Sender.SLACK:
            sent = request.header("x-slack-request-timestamp")
            is_fresh = sent.isdecimal() and (
                abs(float(sent) - now.timestamp()) <= _SLACK_TOLERANCE_SECONDS
            )
            signed = f"v0:{sent}:".encode() + request.body
            return is_fresh and has("x-slack-signature", f"v0={signature(signed)}")
        case Sender.STANDARD:
            return _is_standard(secret, request)


def _is_standard(secret: str, request: Request) -> bool:
    with suppress(*_NOT_STANDARD):
        verifier = standardwebhooks.Webhook(secret)
        verifier.verify(request.body, dict(request.headers), json_parse=False)
        return True
    return False


def decoded(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput("not-utf-8", "The event is not UTF-8 text.", "Send it as UTF-8.") from None


def _parsed(payload: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(payload)
    return None


def _text(data: Any, *path: str) -> str:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, str) else ""
