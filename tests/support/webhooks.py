"""Requests as each sender of webhooks makes them."""

import base64
import hmac
import json
import time

SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()


def _hex(message, secret):
    return hmac.new(secret.encode(), message, "sha256").hexdigest()


def signed(kind, data, id="d-1", event="issues", secret=SECRET, at=None):
    """The keyword arguments of a `post`. `data` is JSON, or else the bytes of the body."""
    if kind == "slack" and not isinstance(data, bytes):
        data = {"type": "event_callback", "event_id": id} | data
    body = data if isinstance(data, bytes) else json.dumps(data, ensure_ascii=False).encode()
    at = str(int(time.time() if at is None else at))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    mac = base64.b64encode(hmac.digest(key, f"{id}.{at}.".encode() + body, "sha256")).decode()
    standard = {"webhook-id": id, "webhook-timestamp": at, "webhook-signature": f"v1,x v1,{mac}"}
    headers = {
        "github": {
            "X-GitHub-Delivery": id,
            "X-GitHub-Event": event,
            "X-Hub-Signature-256": f"sha256={_hex(body, secret)}",
        },
        "gitea": {
            "X-Gitea-Delivery": id,
            "X-Gitea-Event": event,
            "X-Gitea-Signature": _hex(body, secret),
        },
        "gitlab": {"Idempotency-Key": id, "X-Gitlab-Event": event, "X-Gitlab-Token": secret},
        "gitlab-signing": {"X-Gitlab-Event": event, **standard},
        "slack": {
            "X-Slack-Request-Timestamp": at,
            "X-Slack-Signature": "v0=" + _hex(f"v0:{at}:".encode() + body, secret),
        },
        "standard": standard,
    }
    return {"content": body, "headers": headers[kind]}
