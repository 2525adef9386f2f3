"""The `[channels]` table: where messages can go, beside the inbox."""

from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from watchbill.base.durations import Duration
from watchbill.base.records import Form, VariableName, key_error

INBOX = "inbox"
LONGEST_TIMEOUT = timedelta(minutes=5)


def _check_url(text: str) -> str:
    url = urlsplit(text.strip())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("Give a whole address that starts with http:// or https://.")
    return url.geturl()


WebAddress = Annotated[str, AfterValidator(_check_url)]


class Channel(Form):
    webhook: WebAddress | None = None
    """An address to post each message to."""
    secret_env: VariableName | None = None
    """The variable that holds the webhook's signing secret."""
    apprise_env: VariableName | None = None
    """In place of `webhook`, the variable that holds an Apprise URL."""
    timeout: Duration = timedelta(seconds=15)
    """For one attempt, up to 5m."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.webhook) == bool(self.apprise_env):
            raise ValueError("Give exactly one of webhook and apprise_env.")
        if self.secret_env and not self.webhook:
            raise key_error("secret_env", "Only a webhook is signed. Remove this key.")
        if self.timeout > LONGEST_TIMEOUT:
            raise key_error("timeout", "Use 5m or less.")
        return self
