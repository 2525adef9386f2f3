"""One module for each scheduler, all on SQLite in WAL mode with `synchronous=FULL`.

They have these functions (DBOS only the first), which each get an empty folder and a process:

- `burst(folder, count, work)` stores `count` jobs that are due, then starts the scheduler. It
  returns the seconds from that start until it has called `work()` for each and finished recording.
- `each_second(folder, work)` calls `work(due)` once a second, in the background.
- `store_distant(folder, count)` stores schedules that are months away.
- `idle(folder)` starts the scheduler on those, in the background.
"""

import gc
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

DISTANT = datetime.now(UTC) + timedelta(days=180)


def start_clock() -> float:
    """Storing the jobs may have left a full collection due, which is not the scheduler's cost."""
    gc.collect()
    return time.perf_counter()


def sqlite_url(folder: Path) -> str:
    """A database in WAL mode, which stays with the file. `synchronous` is FULL by default."""
    with closing(sqlite3.connect(folder / "peer.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,)
    return f"sqlite:///{folder / 'peer.db'}"
