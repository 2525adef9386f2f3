"""Everything that it takes to connect to Temporal, read afresh so that keys can be renewed."""

from dataclasses import dataclass, field

from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import read_text
from watchbill.config import Config
from watchbill.config.fleet import Temporal

BAD_TLS = "temporal-tls"
NO_TEMPORAL = "no-temporal"
NO_WORKER = "no-worker"
UNREACHABLE = "temporal-unreachable"


@dataclass(frozen=True)
class Endpoint:
    settings: Temporal
    api_key: str | None = field(repr=False)
    ca: bytes | None = field(repr=False)
    cert: bytes | None = field(repr=False)
    key: bytes | None = field(repr=False)

    @classmethod
    def read(cls, config: Config, home: Home) -> "Endpoint":
        settings = config.temporal
        if settings is None:
            remedy = 'Add [temporal] with address = "HOST:PORT" to config.toml.'
            raise BadInput(NO_TEMPORAL, "No Temporal server is configured.", remedy)
        files = (settings.tls_ca, settings.tls_cert, settings.tls_key)
        return cls(settings, _api_key(settings, home), *(_pem(home, name) for name in files))


def _api_key(settings: Temporal, home: Home) -> str | None:
    if settings.api_key_env is None:
        return None
    key = Secrets.load(home).get(settings.api_key_env)
    if key and key.isascii() and key.isprintable():
        return key
    problem = "holds characters that no key has" if key else "is not set"
    message = f"{settings.api_key_env}, which Temporal needs, {problem}."
    remedy = f"Put {settings.api_key_env}=... in secrets.env in Watchbill's home."
    raise BadInput("temporal-key", message, remedy)


def _pem(home: Home, name: str | None) -> bytes | None:
    if name is None:
        return None
    remedy = "Fix the tls_ paths under [temporal] in config.toml."
    try:
        text = read_text(home.path / name)
    except BadInput as error:
        raise BadInput(BAD_TLS, error.message, remedy) from error
    if "-----BEGIN " not in text:
        raise BadInput(BAD_TLS, f"{home.path / name} is not a PEM file.", remedy)
    return text.encode()
