"""Why a delivery has not arrived. The ledger keeps one of these classes, never an error's text."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum


class Reason(StrEnum):
    # The receiver does not have the message, and another attempt may succeed.
    UNREACHABLE = "unreachable"
    TLS_ERROR = "tls-error"
    UNUSABLE_PROXY = "unusable-proxy"
    SERVER_ERROR = "server-error"
    RATE_LIMITED = "rate-limited"
    NOT_FOUND = "not-found"
    SERVICE_ERROR = "service-error"
    SECRET_MISSING = "secret-missing"
    SECRET_MALFORMED = "secret-malformed"
    SECRETS_UNREADABLE = "secrets-unreadable"
    # The same request would fail again.
    REDIRECTED = "redirected"
    UNAUTHORIZED = "unauthorized"
    REJECTED = "rejected"
    INVALID_URL = "invalid-url"
    CORRUPT = "corrupt"
    # The receiver may or may not have the message.
    TIMEOUT = "timeout"
    CONNECTION_LOST = "connection-lost"
    INTERRUPTED = "interrupted"
    PARTLY_SENT = "partly-sent"
    UNCONFIRMED = "unconfirmed"
    INTERNAL_ERROR = "internal-error"
    RESTORED = "restored"
    # Nothing was tried.
    HALTED = "halted"
    DENIED_BY_RULE = "denied-by-rule"
    CHANNEL_MISSING = "channel-missing"
    CHANNEL_CHANGED = "channel-changed"
    ROUTE_GONE = "route-gone"
    CANCELLED = "cancelled"


HOPELESS = frozenset(
    {Reason.REDIRECTED, Reason.UNAUTHORIZED, Reason.REJECTED, Reason.INVALID_URL, Reason.CORRUPT}
)
UNCLEAR = frozenset(
    {
        Reason.TIMEOUT,
        Reason.CONNECTION_LOST,
        Reason.INTERRUPTED,
        Reason.PARTLY_SENT,
        Reason.UNCONFIRMED,
        Reason.INTERNAL_ERROR,
        Reason.RESTORED,
    }
)


@dataclass(frozen=True)
class Failure:
    """How one attempt failed."""

    reason: Reason
    retry_after: timedelta = timedelta(0)


_MAY_HAVE_ARRIVED = "The message may have arrived, so look before you retry it."

_REMEDIES: dict[str, str] = {
    Reason.UNREACHABLE: "No connection could be made. Start the receiver, or check its address.",
    Reason.TLS_ERROR: "The secure connection failed. Check the receiver's certificate. For a"
    " private authority, set SSL_CERT_FILE, or for Apprise REQUESTS_CA_BUNDLE.",
    Reason.UNUSABLE_PROXY: "The proxy that the environment names cannot be used. Fix HTTPS_PROXY,"
    " HTTP_PROXY or ALL_PROXY. A SOCKS proxy needs: pip install socksio",
    Reason.SERVER_ERROR: "The receiver answered with a server error. Check its logs.",
    Reason.RATE_LIMITED: "The receiver asks for fewer messages. Send fewer, or raise its limit.",
    Reason.NOT_FOUND: "The receiver has no such address. Check the webhook in config.toml.",
    Reason.SERVICE_ERROR: "The service refused the message. Check the token and the targets in"
    " the Apprise URL; `apprise -vv -b test URL` shows the service's answer.",
    Reason.SECRET_MISSING: "The variable that the channel names is not set. Put it in secrets.env"
    " in Watchbill's home.",
    Reason.SECRET_MALFORMED: "The signing secret must be base64, with or without `whsec_` before"
    " it. `openssl rand -base64 32` makes one.",
    Reason.SECRETS_UNREADABLE: "secrets.env cannot be read. Check its permissions, and save it as"
    " UTF-8.",
    Reason.REDIRECTED: "Redirects are not followed. Put the final address in config.toml.",
    Reason.UNAUTHORIZED: "The receiver refused access. Check that both sides have the same secret.",
    Reason.REJECTED: "The receiver refused the message. It must take a JSON POST; for a chat"
    " service, use apprise_env instead of webhook.",
    Reason.INVALID_URL: "The channel's address cannot be used. Correct the webhook, or the Apprise"
    " URL in its variable.",
    Reason.CORRUPT: "The delivery's record is damaged. Cancel it.",
    Reason.TIMEOUT: "The receiver did not answer in time. Check it, or raise the channel's"
    f" timeout. {_MAY_HAVE_ARRIVED}",
    Reason.CONNECTION_LOST: f"The connection broke. Check the receiver. {_MAY_HAVE_ARRIVED}",
    Reason.INTERRUPTED: f"Watchbill stopped in the middle of the send. {_MAY_HAVE_ARRIVED}",
    Reason.PARTLY_SENT: "Some targets or parts failed, and a retry repeats them all. Check each"
    " target in the Apprise URL, or give each its own channel.",
    Reason.UNCONFIRMED: "Apprise failed without saying how; `apprise -vv -b test URL` may show it."
    f" {_MAY_HAVE_ARRIVED}",
    Reason.INTERNAL_ERROR: f"The log names the unexpected error. {_MAY_HAVE_ARRIVED}",
    Reason.RESTORED: f"The ledger was restored from a backup. {_MAY_HAVE_ARRIVED}",
    Reason.HALTED: "Watchbill is halted. Run `watchbill unhalt` when it is safe.",
    Reason.DENIED_BY_RULE: "A rule in config.toml denies the send. Change or remove that rule.",
    Reason.CHANNEL_MISSING: "config.toml has no such channel. Put it back, or cancel the messages.",
    Reason.CHANNEL_CHANGED: "The channel's address has changed. `watchbill deliveries retry"
    " --channel {channel}` sends its messages to the new one from then on.",
    Reason.ROUTE_GONE: "The owner or the channel's destination has changed. Retry it to send it to"
    " the channel as it is now, and apply its automation again.",
}


def remedy_for(reason: str | None, channel: str = "NAME") -> str | None:
    """What the owner can do, or None for a reason that needs nothing, such as `cancelled`."""
    remedy = _REMEDIES.get(reason or "")
    return remedy and remedy.format(channel=channel)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, then the one that led to it, and so on."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
