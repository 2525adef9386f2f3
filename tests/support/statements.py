from contextlib import contextmanager

import sqlalchemy as sa


@contextmanager
def traced(ledger):
    """The statements that SQLite itself runs meanwhile, with their values written in."""
    statements, connections = [], set()

    def listen(connection, *_):
        connections.add(connection)
        connection.set_trace_callback(statements.append)

    sa.event.listen(ledger._engine, "checkout", listen)
    try:
        yield statements
    finally:
        sa.event.remove(ledger._engine, "checkout", listen)
        for connection in connections:
            connection.set_trace_callback(None)
