"""The webhook channel, by the Standard Webhooks convention."""

import base64
import json
from datetime import datetime, timedelta

from standardwebhooks import Webhook

from watchbill.config.policy import SubjectKind
from watchbill.delivery.channels import http
from watchbill.delivery.messages import Letter, MessageKind
from watchbill.delivery.reasons import Failure, Reason


def send(
    letter: Letter, url: str, secret: str | None, timeout: timedelta, now: datetime
) -> Failure | None:
    body = _body(letter)
    message_id = f"msg_{letter.id}"
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if secret:
        key = _key(secret)
        if not key:
            return Failure(Reason.SECRET_MALFORMED)
        headers["webhook-signature"] = Webhook(key).sign(message_id, now, body)
    return http.request("POST", url, headers=headers, body=body, timeout=timeout, now=now)


def _body(letter: Letter) -> bytes:
    sender = letter.sender
    payload = {
        "type": f"watchbill.{letter.kind}",
        "timestamp": letter.posted_at.isoformat().replace("+00:00", "Z"),
        "data": {
            "sender": str(sender),
            "automation_id": sender.id if sender.kind is SubjectKind.AUTOMATION else None,
            "run_id": letter.about if letter.kind is MessageKind.RESULT else None,
            "about": letter.about,
            "revision": letter.revision,
            "title": letter.title,
            "text": letter.text,
            **({"url": letter.link} if letter.link else {}),
        },
    }
    return json.dumps(payload, ensure_ascii=False).encode()


def _key(secret: str) -> bytes | None:
    """Decoded strictly: the library would skip stray characters, and sign with another key."""
    digits = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None
