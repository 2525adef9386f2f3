"""What `doctor` has to say of PostgreSQL and Temporal. With neither configured, nothing."""

from collections.abc import Iterator, Set
from urllib.parse import urlsplit

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.executors.pool import WorkPool
from watchbill.base.errors import WatchbillError
from watchbill.base.findings import Finding
from watchbill.base.home import Home
from watchbill.config import Config
from watchbill.fleet.endpoint import Endpoint
from watchbill.instance import Instance
from watchbill.ledger import Tx

_DURABILITY = ("fsync", "synchronous_commit", "full_page_writes")


def examine(instance: Instance) -> list[Finding]:
    with instance.ledger.read() as tx:
        definitions = [automation.definition for automation in applied.one_of_each_setup(tx)]
        about_database = [] if instance.ledger.file else list(_postgresql(instance, tx))
    queues = {each.queue for each in definitions if each and each.queue}
    return about_database + of_temporal(instance.config.latest(), instance.home, queues)


def of_temporal(config: Config, home: Home, queues: Set[str] = frozenset()) -> list[Finding]:
    """Connect afresh, and look for a worker on each of the queues. It needs no ledger."""
    found: list[Finding] = []

    async def look() -> None:
        endpoint = Endpoint.read(config, home)
        from watchbill.fleet.temporal import connection

        client = await connection.connect(endpoint)
        await connection.describe(client)
        for queue in sorted(queues):
            if not await connection.has_worker(client, queue):
                found.append(_finding(connection.no_worker(queue), subject=queue))

    if queues or config.temporal:
        pool = WorkPool()  # The caller's thread may have a loop of its own.
        try:
            pool.call(look())
        except WatchbillError as error:
            found.append(_finding(error))
        finally:
            pool.close([])
    return found


def _finding(error: WatchbillError, subject: str | None = None) -> Finding:
    return Finding(code=error.code, message=error.message, remedy=error.remedy, subject=subject)


def _postgresql(instance: Instance, tx: Tx) -> Iterator[Finding]:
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
    if instance.home.ledger_file.exists() and instance.home.ledger_file.stat().st_size:
        yield Finding(
            code="sqlite-left-behind",
            message=f"{instance.home.ledger_file} is not in use, because database is set.",
            remedy="Bring its content along with `watchbill move-ledger`, or delete it.",
            needs_owner=False,
        )
    if _has_password(instance.config.latest().database or ""):
        yield Finding(
            code="password-in-config",
            message="config.toml holds the database's password.",
            remedy="Keep it in ~/.pgpass, and take it out of the address.",
            needs_owner=False,
        )


def _has_password(url: str) -> bool:
    parts = urlsplit(url.strip().replace("[", "").replace("]", ""))
    return parts.password is not None or "password=" in parts.query
