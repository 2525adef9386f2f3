"""Private Temporal and PostgreSQL servers on loopback, which a test may stop and start."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.commands import PATIENCE, wait_until

TEMPORAL = Path(__file__).parents[2] / ".temporal/bin/temporal"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class TemporalServer:
    """With a `file`, it remembers across a restart."""

    def __init__(self, folder, *, file=None, settings=()):
        assert TEMPORAL.exists(), "Run .ci/install-temporal first."
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._folder = folder
        self._process = None
        self._options = ["--db-filename", str(file)] if file else []
        for setting in ("frontend.enableServerVersionCheck=false", *settings):
            self._options += ["--dynamic-config-value", setting]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        log = self._folder / f"temporal-{self.port}.log"
        command = [TEMPORAL, "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [*command, "--port", str(self.port), *self._options],
                stdout=output,
                stderr=output,
                env={"HOME": str(self._folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"},
            )
        wait_until(lambda: "Temporal Server:" in log.read_text(), log.read_text)

    def kill(self):
        if self._process:
            self._process.send_signal(signal.SIGKILL)
            self._process.wait(PATIENCE)


class PostgresCluster:
    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        program = shutil.which("pg_ctl") or (debian and debian[-1])
        assert program, "Install PostgreSQL first."
        self._programs = Path(program).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="watchbill-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        self._run("pg_ctl", "--log", self._folder / "log", "--options", options, "--wait", "start")

    def crash(self):
        self._run("pg_ctl", "--mode", "immediate", "stop")

    def _run(self, program, *arguments):
        subprocess.run(
            [self._programs / program, "--pgdata", self._folder / "data", *arguments],
            user=self._user,
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )


class PgBouncer:
    """In front of a cluster, pooling by transaction, and ignoring no parameter."""

    def __init__(self, postgres):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert self._program, "Install PgBouncer first."
        self._postgres = postgres
        self.port = free_port()

    def __enter__(self):
        folder = self._postgres._folder
        (folder / "users").write_text('"postgres" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "server_round_robin = 1\n"
        )
        log = folder / "pgbouncer.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [self._program, "pgbouncer.ini"],
                cwd=folder,
                user=self._postgres._user,
                stderr=output,
            )
        wait_until(lambda: "process up" in log.read_text(), log.read_text)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait(PATIENCE)
