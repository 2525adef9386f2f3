"""What `doctor` has to say of PostgreSQL and Temporal. With neither configured, nothing."""

from collections.abc import Iterator
from urllib.parse import urlsplit

import sqlalchemy as sa

from watchbill.automations import roster
from watchbill.automations.engine import Engine
from watchbill.automations.remote import Blocked
from watchbill.findings import Finding
from watchbill.fleet.endpoint import NO_WORKER
from watchbill.ledger import Tx
from watchbill.station import Station

_ANY_QUEUE = "default"
_DURABILITY = ("fsync", "synchronous_commit", "full_page_writes")


def examine(engine: Engine) -> Iterator[Finding]:
    station = engine.station
    with station.ledger.read() as tx:
        definitions = [automation.definition for automation, _ in roster.one_of_each_setup(tx)]
        about_database = [] if station.ledger.file else list(_postgresql(station, tx))
    yield from about_database
    queues = sorted({each.queue for each in definitions if each and each.queue})
    if queues or station.config.latest().temporal:
        yield from _temporal(engine, queues)


def _postgresql(station: Station, tx: Tx) -> Iterator[Finding]:
    def setting(name: str) -> str:
        return str(tx.value(sa.select(sa.func.current_setting(name))))

    if off := [name for name in _DURABILITY if setting(name) == "off"]:
        yield Finding(
            code="postgres-not-durable",
            message=f"PostgreSQL has {' and '.join(off)} off. If its machine crashes, it may forget"
            " that work was started, and the work would run twice.",
            remedy="Turn that on for any ledger that matters.",
            needs_owner=False,
        )
    if (encoding := setting("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        yield Finding(
            code="postgres-encoding",
            message=f"The database is in {encoding}, which cannot hold all that a model may write.",
            remedy="Dump it, and restore it into one made with: createdb -E UTF8 -T template0",
        )
    if station.home.ledger_file.exists() and station.home.ledger_file.stat().st_size:
        yield Finding(
            code="sqlite-left-behind",
            message=f"{station.home.ledger_file} is not in use, because database is set.",
            remedy="Bring its content along with `watchbill move-ledger`, or delete it.",
            needs_owner=False,
        )
    if _has_password(station.config.latest().database or ""):
        yield Finding(
            code="password-in-config",
            message="config.toml holds the database's password.",
            remedy="Keep it in ~/.pgpass, and take it out of the address.",
            needs_owner=False,
        )


def _has_password(url: str) -> bool:
    parts = urlsplit(url.strip().replace("[", "").replace("]", ""))
    return parts.password is not None or "password=" in parts.query


def _temporal(engine: Engine, queues: list[str]) -> Iterator[Finding]:
    problems: dict[str, Blocked] = {}

    async def look() -> None:
        assert engine.wiring.fleet is not None
        for queue in queues or [_ANY_QUEUE]:
            if blocked := (await engine.wiring.fleet.look(queue)).blocked:
                problems[queue] = blocked
                if blocked.code != NO_WORKER:
                    return

    engine.crew.call(look())
    for queue, blocked in problems.items():
        if blocked.code != NO_WORKER or queues:
            subject = queue if blocked.code == NO_WORKER else None
            yield Finding(
                code=blocked.code, message=blocked.message, remedy=blocked.remedy, subject=subject
            )
