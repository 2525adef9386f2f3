"""The tokens in the home, and what is signed with the owner's: links, cookies and their keys.

Tokens belong to one version of the owner, so revoking or pairing ends them all, with every link and
cookie. The owner's token itself never reaches a browser. A link that was used and a session that
was ended each leave an empty file, until they would have expired.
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
from watchbill.base.files import PRIVATE, create_file, write_file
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

    def is_ticket(self, ticket: str) -> bool:
        return self._stands("ticket", ticket)

    def session_for(self, ticket: str) -> str | None:
        """Use a link up. Of two that race for it, one gets a session."""
        return self._issue("session", SESSION_LIFE) if self._spend("ticket", ticket) else None

    def is_session(self, cookie: str) -> bool:
        return self._stands("session", cookie)

    def end_session(self, cookie: str) -> None:
        self._spend("session", cookie)

    def key_of(self, session: str) -> str:
        """What must come with the cookie. It is also the CSRF value of the session's forms."""
        return self._sign("key", session)

    def _issue(self, purpose: str, life: timedelta) -> str:
        claim = f"{int((self.now + life).timestamp())}-{secrets.token_hex(8)}"
        return f"{claim}.{self._sign(purpose, claim)}"

    def _stands(self, purpose: str, signed: str) -> bool:
        claim, _, signature = signed.partition(".")
        if not same(signature, self._sign(purpose, claim)):
            return False
        return not (self._has_expired(claim) or (self.folder / f"{claim}.spent").exists())

    def _spend(self, purpose: str, signed: str) -> bool:
        for mark in self.folder.glob("*.spent"):
            if self._has_expired(mark.stem):
                mark.unlink(missing_ok=True)
        mark = self.folder / f"{signed.partition('.')[0]}.spent"
        return self._stands(purpose, signed) and create_file(mark, "", mode=PRIVATE)

    def _has_expired(self, claim: str) -> bool:
        return int(claim.partition("-")[0]) <= self.now.timestamp()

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
