"""The tokens in the home, and what is signed with the owner's: links, cookies and CSRF values.

Tokens belong to one version of the owner, so revoking or pairing ends them all, with every link and
cookie. Nothing else is stored, and the owner's token itself never reaches a browser.
"""

import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from watchbill.app.console import FOLDER
from watchbill.base.digests import derive_id
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.records import Choice
from watchbill.instance import Instance
from watchbill.policy import audit, owners

LINK_LIFE = timedelta(minutes=10)
SESSION_LIFE = timedelta(days=30)


class Role(Choice):
    OWNER = "owner"
    TRIGGER = "trigger"
    METRICS = "metrics"


@dataclass(frozen=True)
class Credentials:
    folder: Path
    owner_version: int
    now: datetime

    @classmethod
    def current(cls, instance: Instance) -> Self:
        with instance.ledger.read() as tx:
            return cls(instance.home.folder(FOLDER), owners.current(tx).version, tx.now)

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between ports, so each home needs a name of its own."""
        return f"watchbill-{derive_id(str(self.folder))[:8]}"

    def file(self, role: Role) -> Path:
        return self.folder / f"{role}-{self.owner_version}.token"

    def token(self, role: Role) -> str:
        """Made on first use. Of two processes that race to make it, both get the winner's."""
        with suppress(FileNotFoundError):
            return self.file(role).read_text().strip()
        with suppress(FileExistsError):
            token = f"wb_{role}_{secrets.token_urlsafe(32)}\n"
            write_file(self.file(role), token, mode=PRIVATE, overwrite=False)
        return self.token(role)

    def role_of(self, token: str) -> Role | None:
        return next((role for role in Role if same(token, self.token(role))), None)

    def ticket(self) -> str:
        """What a sign-in link carries."""
        return self._issue("ticket", LINK_LIFE)

    def session_for(self, ticket: str) -> str | None:
        return self._issue("session", SESSION_LIFE) if self._stands("ticket", ticket) else None

    def is_session(self, cookie: str) -> bool:
        return self._stands("session", cookie)

    def csrf(self, session: str) -> str:
        return self._sign("csrf", session)

    def _issue(self, purpose: str, life: timedelta) -> str:
        claim = f"{int((self.now + life).timestamp())}-{secrets.token_hex(4)}"
        return f"{claim}.{self._sign(purpose, claim)}"

    def _stands(self, purpose: str, signed: str) -> bool:
        claim, _, signature = signed.partition(".")
        if not same(signature, self._sign(purpose, claim)):
            return False
        return self.now.timestamp() < int(claim.partition("-")[0])

    def _sign(self, purpose: str, text: str) -> str:
        # An emptied file must not become a key that anybody can guess.
        key = self.token(Role.OWNER) or secrets.token_hex()
        message = f"{purpose}\0{text}".encode(errors="replace")
        return hmac.new(key.encode(), message, "sha256").hexdigest()[:40]


def rotate(instance: Instance, role: Role) -> None:
    """End a token at once. The next to ask gets a new one."""
    with instance.ledger.write() as tx:
        audit.record(tx, [audit.Event(audit.OWNER, "rotate", f"token:{role}", "done")])
    Credentials.current(instance).file(role).unlink(missing_ok=True)


def same(offered: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(offered.encode(errors="replace"), secret.encode())
