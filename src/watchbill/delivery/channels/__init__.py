"""The outside channels. Each kind's library is imported when its first message is sent."""

import logging
from dataclasses import replace

from watchbill.base.credentials import scrub
from watchbill.base.errors import BadInput
from watchbill.config.delivery import Channel
from watchbill.delivery.links import page_of
from watchbill.delivery.messages import Letter
from watchbill.delivery.reasons import Failure, Reason
from watchbill.instance import Instance

logger = logging.getLogger(__name__)


def send(instance: Instance, channel: Channel, letter: Letter) -> Failure | None:
    """Make one attempt within the channel's timeout. None means that the receiver accepted it."""
    try:
        return _send(instance, channel, letter)
    except Exception as error:
        # A library's own words may quote the address or a token.
        logger.error("Sending delivery %s raised %s.", letter.id, type(error).__name__)
        return Failure(Reason.INTERNAL_ERROR)


def _send(instance: Instance, channel: Channel, letter: Letter) -> Failure | None:
    try:
        secrets = instance.secrets()
    except BadInput:
        return Failure(Reason.SECRETS_UNREADABLE)
    variable = channel.secret_env or channel.apprise_env
    secret = secrets.get(variable) if variable else None
    if variable and not secret:
        return Failure(Reason.SECRET_MISSING)
    title, text = map(scrub, secrets.redact([letter.title, letter.text]))
    letter = replace(letter, title=title, text=text)
    if public_url := instance.config.latest().public_url:
        page = page_of(letter.kind, letter.about, letter.sender.id)
        letter = replace(letter, link=public_url + page)
    if channel.webhook:
        from watchbill.delivery.channels import webhook

        return webhook.send(letter, channel.webhook, secret, channel.timeout, instance.clock.now())
    from watchbill.delivery.channels import services

    return services.send(letter, secret or "", channel.timeout)
