"""Reaching PostgreSQL, directly or through a pooler such as PgBouncer.

A pooler may give each transaction another session, and refuses settings at the start. So nothing is
kept in a session: every transaction sets its own limits, and no statement is prepared.
"""

from datetime import timedelta

import sqlalchemy as sa

from watchbill.base.errors import BadInput, missing_extra

INSUFFICIENT_PRIVILEGE = "42501"
UNDEFINED_TABLE = "42P01"

_WRITER_LOCK = 0x7761746368  # "watch"


def openings(lock_timeout: timedelta) -> tuple[str, str]:
    """The first statements of a reader's transaction, and of a writer's."""
    milliseconds = int(lock_timeout / timedelta(milliseconds=1))
    patience = f"SET LOCAL lock_timeout = {milliseconds}"
    # This frees the lock when its holder freezes in the middle of a transaction.
    idling = f"SET LOCAL idle_in_transaction_session_timeout = {3 * milliseconds}"
    return (
        f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; {patience}",
        f"{patience}; {idling}; SELECT pg_advisory_xact_lock({_WRITER_LOCK})",
    )


def connect(url: str) -> sa.Engine:
    invalid = BadInput(
        "invalid-database",
        "The database is not given as a PostgreSQL address.",
        'Write it as "postgresql://USER@HOST/NAME". To use SQLite, leave database unset.',
    )
    if url.strip().partition("://")[0] not in ("postgres", "postgresql"):
        raise invalid
    try:
        import psycopg
    except ImportError as error:
        raise missing_extra("postgres", "A PostgreSQL ledger") from error
    try:
        # As libpq reads it, so that it means the same to psql and to the hooks.
        given = psycopg.conninfo.conninfo_to_dict(url.strip())
    except psycopg.Error:
        raise invalid from None  # The error's own text may quote a password.
    # Without the last two, a server that vanished would be waited for during many minutes.
    defaults = {"connect_timeout": 5, "keepalives_idle": 5, "tcp_user_timeout": 15_000}
    required = {"client_encoding": "utf8", "prepare_threshold": None}
    return sa.create_engine(
        "postgresql+psycopg://",
        connect_args={**defaults, **given, **required},
        pool_pre_ping=True,
        max_overflow=-1,
        hide_parameters=True,
    )
