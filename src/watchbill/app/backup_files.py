"""The home's files in a backup.

A backup is a copy of the ledger with one more table, which holds the files. It is thus one file,
one without that table is a backup too, and `sqlite3 FILE -Ax` gets the files out with no Watchbill.
"""

import os
import shutil
import stat
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatch
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from watchbill.agents.local.names import CACHE_VARIABLE
from watchbill.base.errors import BadInput
from watchbill.base.files import write_file
from watchbill.base.home import Home
from watchbill.base.locks import locked
from watchbill.base.userfiles import user_path
from watchbill.instance import Instance
from watchbill.ledger.copies import FILES_TABLE, open_database

_DRAFT_PREFIX = ".watchbill-"
_DRAFT_LOCK = "unfinished-copy.lock"

_LEFT_OUT = (
    *("cache", "logs", "runbook-marks", "runbooks", "service.log*", "turns"),  # Caches and logs.
    *("locks", "snapshots/*/index*", "snapshots/*/tidied"),  # A run makes these again.
    *("backups", "before-restore-*", "ledger[-.]*", "*watchbill-*Z.db", "*.last-good.toml"),
    *("console/serving-*", "halt-requested", f"*{_DRAFT_PREFIX}*"),  # True only of this moment.
)
_FROM_WORKSPACES = ("snapshots/*", "work/*")
"""Kept files, and what undoes work in place. Git holds none of it, so it may hold any secret."""
_SECRETS = ("*secrets.env*", "console", *_FROM_WORKSPACES)


def remove_drafts(parent: Path) -> None:
    """Those that killed processes left. Each is as large as a backup, and may hold secrets."""
    for lock in parent.glob(f"{_DRAFT_PREFIX}*/{_DRAFT_LOCK}"):
        with suppress(OSError):
            # Its maker writes nothing before it has the lock.
            if lock.with_name("ledger.db").exists():
                with locked(lock, wait=False):
                    shutil.rmtree(lock.parent)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Where a copy of the ledger is worked on."""
    remove_drafts(parent)
    with (
        TemporaryDirectory(dir=parent, prefix=_DRAFT_PREFIX) as folder,
        locked(Path(folder, _DRAFT_LOCK)),
    ):
        yield Path(folder)


def chosen(instance: Instance, target: Path, *, secrets: bool) -> dict[str, Path]:
    """By name in the backup. Whatever is not known to be a cache or a secret is there."""
    home, temporal = instance.home, instance.config.latest().temporal
    elsewhere = [target, os.environ.get(CACHE_VARIABLE)]
    if temporal and not secrets:
        elsewhere.append(temporal.tls_key)
    skipped = {(home.path / user_path(path)).resolve() for path in elsewhere if path}
    patterns = _LEFT_OUT if secrets else (*_LEFT_OUT, *_SECRETS)

    def walk(folder: Path) -> Iterator[tuple[str, Path]]:
        for path in sorted(folder.iterdir(), reverse=True):  # Git's refs before their objects.
            name = path.relative_to(home.path).as_posix()
            # A link at the top stands for a part that the owner keeps elsewhere.
            is_stray_link = path.is_symlink() and folder != home.path
            if is_stray_link or path.resolve() in skipped or _matches(name, patterns):
                continue
            if path.is_dir():
                with suppress(FileNotFoundError):  # It was pruned just now.
                    yield from walk(path)
            elif path.is_file():
                yield name, path

    files = dict(walk(home.path))
    try:
        instance.config.load()
    except BadInput:  # What a restored home needs is the configuration that was in force.
        if home.last_good_config_file.exists():
            if broken := files.get(home.config_file.name):
                files["config.broken.toml"] = broken
            files[home.config_file.name] = home.last_good_config_file
    return files


def pack(backup: Path, files: Mapping[str, Path]) -> bool:
    """Add the files to a copy of the ledger, and say whether each reads back as it was."""
    written = []
    with closing(open_database(backup)) as database:
        database.executescript(
            "PRAGMA journal_mode = DELETE;"  # So that it is whole in one file, on any medium.
            f" BEGIN; DROP TABLE IF EXISTS {FILES_TABLE}; CREATE TABLE {FILES_TABLE}"
            " (name TEXT PRIMARY KEY, mode INT, mtime INT, sz INT, data BLOB)"
        )
        for name, path in files.items():
            with suppress(FileNotFoundError):
                status, content = path.stat(), path.read_bytes()
                data = min(content, zlib.compress(content, 1), key=len)
                row = (os.fsencode(name), status.st_mode, int(status.st_mtime), len(content), data)
                insert = f"INSERT INTO {FILES_TABLE} VALUES (CAST(? AS TEXT), ?, ?, ?, ?)"
                database.execute(insert, row)
                written.append((name, sha256(content).digest()))
        database.execute("COMMIT")
    return written == [(name, sha256(content).digest()) for name, _, _, content in _read(backup)]


def unpack(copy: Path, folder: Path) -> None:
    """Move the files out of a copy of a backup, which leaves a ledger."""
    for name, mode, modified, content in _read(copy):
        if Path(name).is_absolute() or ".." in Path(name).parts or fnmatch(name, "ledger[-.]*"):
            raise ValueError(f"it holds {name!r}, which no backup does")
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        file.chmod(mode & stat.S_IRWXU | stat.S_IRUSR)
        os.utime(file, (modified, modified))
    with closing(open_database(copy)) as database:
        database.executescript(
            "PRAGMA secure_delete = ON;"  # No secret may stay behind in the free pages.
            f" DROP TABLE IF EXISTS {FILES_TABLE}; PRAGMA journal_mode = WAL"
        )


def install(folder: Path, home: Home, keep_in: Path) -> list[str]:
    """Put unpacked files into the home. Those that they replace are kept, and their names given."""
    replaced = []
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        name, content = file.relative_to(folder), file.read_bytes()
        place = (home.path / name).resolve()
        if place.exists():
            # The home's own record of a workspace is the newer, and agrees with that workspace.
            if _matches(str(name), _FROM_WORKSPACES) or (before := place.read_bytes()) == content:
                continue
            _write(keep_in / name, before, like=place)
            replaced.append(str(name))
        _write(place, content, like=file)
    return replaced


def _write(path: Path, content: bytes, *, like: Path) -> None:
    status = like.stat()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_file(path, content, mode=status.st_mode & stat.S_IRWXU)
    os.utime(path, (status.st_mtime, status.st_mtime))


def _read(backup: Path) -> Iterator[tuple[str, int, int, bytes]]:
    with closing(open_database(backup)) as database:
        if database.execute(f"PRAGMA table_info({FILES_TABLE})").fetchall():
            query = f"SELECT CAST(name AS BLOB), mode, mtime, sz, data FROM {FILES_TABLE}"
            for name, mode, modified, size, data in database.execute(f"{query} ORDER BY rowid"):
                content = data if len(data) == size else zlib.decompress(data)
                yield os.fsdecode(name), mode, modified, content


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
