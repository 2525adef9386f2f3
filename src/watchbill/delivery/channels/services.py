"""Chat, mail and push services, through Apprise.

Apprise reports only success or failure, yet a retry is safe only when the message surely did not
arrive. Its plugins log a warning for each failure, from within the handler of the exception if
there was one, so the muted log tells a refusal from a broken connection. Without that evidence,
the outcome counts as unclear.
"""

import smtplib
import socket
import ssl
import threading
from concurrent.futures import Future
from datetime import timedelta

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode

from watchbill.delivery.channels.http import causes
from watchbill.delivery.channels.logs import Complaints, muted
from watchbill.delivery.messages import Letter
from watchbill.delivery.reasons import UNCLEAR, Failure, Reason


def send(letter: Letter, urls: str, timeout: timedelta) -> Failure | None:
    services = _load(urls)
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


def _load(urls: str) -> list[NotifyBase]:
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
        if service.overflow_mode is OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.TRUNCATE
    return services


def _notify_all(services: list[NotifyBase], letter: Letter) -> Reason | None:
    reasons = [_notify(service, letter) for service in services]
    failures = [reason for reason in reasons if reason]
    if not failures:
        return None
    if None in reasons:
        return Reason.PARTLY_SENT
    return next((reason for reason in failures if reason in UNCLEAR), failures[0])


def _notify(service: NotifyBase, letter: Letter) -> Reason | None:
    title = " ".join(letter.title.split())
    with muted() as complaints:
        accepted = Apprise(service).notify(
            letter.text, title, body_format=NotifyFormat.TEXT, interpret_escapes=False
        )
    return None if accepted else _explain(complaints)


def _explain(complaints: Complaints) -> Reason:
    if not complaints:
        return Reason.INTERNAL_ERROR
    reasons = [_classify(error) for error in complaints if error]
    unclear = [reason for reason in reasons if reason in UNCLEAR]
    return next(iter(unclear + reasons), Reason.SERVICE_ERROR)


def _classify(error: BaseException) -> Reason:
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Reason.TLS_ERROR
        if isinstance(cause, ConnectionRefusedError | socket.gaierror):
            return Reason.UNREACHABLE
        if isinstance(cause, smtplib.SMTPResponseException | smtplib.SMTPRecipientsRefused):
            return Reason.SERVICE_ERROR
        if isinstance(cause, TimeoutError):
            return Reason.TIMEOUT
    return Reason.CONNECTION_LOST
