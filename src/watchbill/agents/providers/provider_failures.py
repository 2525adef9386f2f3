"""The ways in which a request to a provider fails, whichever runner made it."""

from datetime import timedelta

from watchbill.agents.providers.rejections import Rejection
from watchbill.agents.turn import Model
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.secrets import Secrets

BROKEN_OFF_REASONS = ("error", "aborted", "insufficient_system_resource")
"""The `finish_reason` of a chat completion that its server gave up on, with a status of 200."""

_CONFIGURATION, _PROVIDER = FailureClass.CONFIGURATION, FailureClass.PROVIDER
_TRY_LATER = "Check the provider's status and your limits there, and try again later."
_CHECK_ADDRESS = "Check the provider's base_url and api in config.toml. Most addresses end in /v1."
_TRANSIENT = ("provider-unreachable", "rate-limited", "provider-error", "broken-off")

_FAILURES = {
    # Not configuration: a top-up changes nothing here that would close a circuit again.
    "no-credit": (
        _PROVIDER,
        "has no credit left",
        "Top up the account, or raise its spending limit.",
    ),
    "rejected-key": (
        _CONFIGURATION,
        "rejected the key",
        "Put a valid key in {variable} and check that it may use this model.",
    ),
    "rejected-login": (
        _CONFIGURATION,
        "has no valid login",
        "Log in to the host or the cloud again, as the user that runs Watchbill.",
    ),
    "unknown-model": (
        _CONFIGURATION,
        "was not found",
        f"Check the model's name, and that the server has it. {_CHECK_ADDRESS}",
    ),
    "provider-moved": (_CONFIGURATION, "redirected it", _CHECK_ADDRESS),
    "unsupported-request": (
        _CONFIGURATION,
        "cannot do this",
        "Choose another model, or leave out the tool, schema or setting in question.",
    ),
    "prompt-too-long": (
        FailureClass.EXECUTION,
        "cannot take this much text",
        "Shorten the prompt or its context, or use a model with a longer context.",
    ),
    "rate-limited": (_PROVIDER, "is limiting requests", _TRY_LATER),
    "provider-error": (_PROVIDER, "failed with HTTP {status}", _TRY_LATER),
    "rejected-request": (
        _PROVIDER,
        "refused the request",
        "Read the provider's reason in the run's result, and change what it objects to.",
    ),
    "provider-unreachable": (
        _PROVIDER,
        "could not be reached",
        "Check the network, the provider's base_url, and that its server is running.",
    ),
    "broken-off": (_PROVIDER, "broke off before it had finished its reply", _TRY_LATER),
    "content-filter": (
        _PROVIDER,
        "declined to answer, or its provider's filter stopped it",
        "Reword the prompt, or look at what its context brought in.",
    ),
    "empty-reply": (
        _PROVIDER,
        "answered with nothing",
        "Run it again. If it recurs, have the prompt ask for an answer in every case.",
    ),
    "reply-too-large": (
        _PROVIDER,
        "sent a reply that did not end",
        "Check the server: it ignores the limit on output tokens.",
    ),
    "malformed-reply": (_PROVIDER, "sent an unreadable reply", _CHECK_ADDRESS),
}


def provider_failure(
    code: str, model: Model, said: str = "", rejection: Rejection | None = None
) -> Failed:
    """`said` is the provider's text without secrets. It is quoted, and decides nothing."""
    failure_class, problem, remedy = _FAILURES[code]
    is_transient = code in _TRANSIENT
    # Watchbill's own server would fail alike, and only a new run starts it again.
    may_wait = is_transient and not model.embedded
    wait = (rejection.retry_after if rejection else 0) if may_wait else None
    problem = problem.format(status=rejection.status if rejection else 0)
    if rejection and wait:
        problem += f" until {rejection.at + timedelta(seconds=wait):%Y-%m-%d %H:%M:%S} UTC"
    message = f"{model} {problem}" + (f": {said}" if said else ".")
    variable = model.api_key_env or "a variable, name it in the provider's api_key_env,"
    details = (code, message, remedy.format(variable=variable))
    return Failed(failure_class, Phase.MODEL, *details, retryable=is_transient, retry_after=wait)


def read_key(model: Model, secrets: Secrets, alternative: str = "") -> str | None:
    """The model's key, or None if it needs none. Fails before anything is sent with a bad one."""
    variable = model.api_key_env
    if variable is None:
        return None
    key = secrets.get(variable)
    remedy = f"Set {variable} in the environment, or in secrets.env in Watchbill's home."
    if key is None:
        message = f"{model} needs a key, and none is set."
        remedy = f"{remedy} {alternative}".strip()
        raise Failed(_CONFIGURATION, Phase.SETUP, "missing-key", message, remedy)
    if not (key.isascii() and key.isprintable()):
        message = f"{variable} holds a line break, a curly quote or the like, so it is no key."
        raise Failed(_CONFIGURATION, Phase.SETUP, "rejected-key", message, remedy)
    return key


def no_cloud_login(model: Model, command: str, error: Exception) -> Failed:
    message = f"{model} found no usable login to its cloud: {error}"
    remedy = f"Run `{command}` as the user that runs Watchbill."
    return Failed(_CONFIGURATION, Phase.SETUP, "rejected-login", message, remedy)


def unusable_address(model: Model, error: Exception) -> Failed:
    message = f"The base_url of provider {model.provider!r} is not usable: {error}"
    remedy = "Fix base_url in config.toml and apply again."
    return Failed(_CONFIGURATION, Phase.SETUP, "invalid-base-url", message, remedy)
