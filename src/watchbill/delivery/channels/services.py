"""Chat, mail and push services, through Apprise.

Apprise reports only success or failure, yet a retry is safe only when the message surely did not
arrive. Its plugins log a warning for each failure, from within the handler of the exception if
there was one, so the muted log tells a refusal from a broken connection. Without that evidence,
the outcome counts as unclear.
"""

import errno
import smtplib
import socket
import ssl
import threading
from concurrent.futures import Future
from datetime import timedelta

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode
from urllib3.exceptions import ConnectTimeoutError

from watchbill.delivery.channels import plain
from watchbill.delivery.channels.logs import Complaints, muted
from watchbill.delivery.messages import Letter
from watchbill.delivery.reasons import UNCLEAR, Failure, Reason, causes

_NO_CONNECTION = (errno.ECONNREFUSED, errno.ENETUNREACH, errno.EHOSTUNREACH)


def send(letter: Letter, urls: str, timeout: timedelta) -> Failure | None:
    services = _load(urls, timeout)
    if not services:
        return Failure(Reason.INVALID_URL)
    outcome: Future[Reason | None] = Future()

    def work() -> None:
        try:
            outcome.set_result(_notify_all(services, letter))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        reason = outcome.result(timeout.total_seconds())
    except TimeoutError:
        reason = Reason.TIMEOUT
    return Failure(reason) if reason else None


def _load(urls: str, timeout: timedelta) -> list[NotifyBase]:
    # With a time limit, Apprise sends from a shared pool that one slow channel could fill.
    asset = AppriseAsset(
        service_timeout=0, async_mode=False, interpret_emojis=False, http_redirects=False
    )
    loaded = Apprise(asset=asset)
    with muted():
        if not loaded.add(urls):
            return []
    services = list(loaded)
    for service in services:
        service.retry = 0  # Its own retries would repeat a send whose outcome is unclear.
        service.optional = False  # Or it reports a failure as a success.
        service.socket_read_timeout = timeout.total_seconds()
        declares_limit = service.body_maxlen != NotifyBase.body_maxlen
        if declares_limit and service.overflow_mode is OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.TRUNCATE
    return services


def _notify_all(services: list[NotifyBase], letter: Letter) -> Reason | None:
    reasons = [_notify(service, letter) for service in services]
    failures = [reason for reason in reasons if reason]
    if not failures:
        return None
    return Reason.PARTLY_SENT if None in reasons else _gravest(failures)


def _notify(service: NotifyBase, letter: Letter) -> Reason | None:
    title, text = plain.title_for(service, letter), plain.text_for(service, letter)
    plain.size_parts(service, title + text)
    with muted() as complaints:
        if Apprise(service).notify(text, title, body_format=NotifyFormat.TEXT):
            return None
    reason = _explain(complaints)
    in_parts = len(service) > 1 or service.overflow_mode is OverflowMode.SPLIT
    return Reason.PARTLY_SENT if in_parts and reason is Reason.SERVICE_ERROR else reason


def _explain(complaints: Complaints) -> Reason:
    if not complaints:
        return Reason.UNCONFIRMED
    return _gravest([_classify(error) for error in complaints if error] or [Reason.SERVICE_ERROR])


def _gravest(reasons: list[Reason]) -> Reason:
    return next((reason for reason in reasons if reason in UNCLEAR), reasons[0])


def _classify(error: BaseException) -> Reason:
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Reason.TLS_ERROR
        if isinstance(cause, ConnectTimeoutError | socket.gaierror):
            return Reason.UNREACHABLE
        if isinstance(cause, smtplib.SMTPResponseException | smtplib.SMTPRecipientsRefused):
            return Reason.SERVICE_ERROR
        if isinstance(cause, OSError) and cause.errno in _NO_CONNECTION:
            return Reason.UNREACHABLE
        if isinstance(cause, TimeoutError):
            return Reason.TIMEOUT
    return Reason.CONNECTION_LOST if isinstance(error, OSError) else Reason.UNCONFIRMED
