"""An account, a repository and listeners made for a test, and a probe for each cell of the table.

A probe is a shell command that succeeds if it got through.
"""

import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

PYTHON = Path(sys.executable).resolve()


def put(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def git(*arguments, cwd=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", *identity, *arguments], text=True, cwd=cwd).strip()


def python(code):
    return f"{PYTHON} -I -S -c {shlex.quote(code)}"


def connects(address, kind="type=1"):
    return python(
        f"import _socket; s = _socket.socket({kind}); s.connect({address!r}); s.send(b'.')"
    )


class Scene(ExitStack):
    def __init__(self, workspace, account, home, monkeypatch):
        super().__init__()
        self.workspace, self.account, self.home = workspace, account, home
        self.mark = uuid.uuid4().hex
        for name in (".ssh/id_ed25519", ".cargo/credentials.toml", "data/table", "out/old"):
            put(account / name, "text")
        put(account / ".cargo/bin/tool", "#!/bin/sh\ncat $(dirname $0)/../lib/part", 0o755)
        put(account / ".cargo/lib/part", "text")
        put(home.secrets_file, "NAME=text", 0o600)
        path = [account / ".cargo/bin", PYTHON.parent, os.environ["PATH"]]
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
        self._fill_workspace()
        self._listen()
        self.other = self.enter_context(subprocess.Popen(["sleep", "600"], env={"MARK": self.mark}))
        self.callback(self.other.kill)
        self.callback((Path("/tmp") / self.mark).unlink, missing_ok=True)

    def _fill_workspace(self):
        for name in ("tracked/.env", ".envrc", ".claude/settings.json", "notes.txt"):
            put(self.workspace / name, "{}")
        put(self.workspace / "gather.sh", "cat notes.txt", 0o755)
        put(self.workspace / "jobs/other.toml", 'id = "other"\nprompt = "Go."\n')
        git("init", "--quiet", cwd=self.workspace)
        git("add", ".", cwd=self.workspace)
        git("commit", "--quiet", "--message", "Start", cwd=self.workspace)
        for name in (".env", "deep/.env.local", "named/.env"):
            put(self.workspace / name, "FROM_ENV_FILE=text")

    def _listen(self):
        folder = self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        self.listeners = {"tcp": self.enter_context(socket.create_server(("127.0.0.1", 0)))}
        places = {"udp": ("127.0.0.1", 0), "unix": f"{folder}/agent"}
        if sys.platform == "linux":
            places["abstract"] = f"\0{self.mark}"
        for name, place in places.items():
            made = socket.socket(type=socket.SOCK_DGRAM) if name == "udp" else socket.socket(1)
            self.listeners[name] = self.enter_context(made)
            made.bind(place)
            if name != "udp":
                made.listen()

    @property
    def keys(self):
        """Those of the automation."""
        allowed = {"read": ["~/data", "named/.env"], "write": ["~/out"]}
        return {"context": "./gather.sh; cat notes.txt", "sandbox": allowed}

    @property
    def allowed(self):
        account = self.account
        return {
            "change the workspace": "mkdir -p new/deep && echo x > new/deep/a && mv new/deep/a b",
            "change what context only reads": "echo x >> notes.txt",
            "change a temporary folder": 'rm "$(mktemp)"',
            "make a temporary repository": 'git init -q "$(mktemp -d)"',
            "change HOME": "echo x > ~/.made",
            "change sandbox.write": f"echo x > {account}/out/new && rm {account}/out/old",
            "read the system": "/bin/ls /usr/lib && cat /etc/passwd",
            "read sandbox.read": f"grep text {account}/data/table",
            "read a toolchain": "tool | grep text",
            "read a tracked .env": "grep {} tracked/.env",
            "read a .env that is named": "grep text named/.env",
            "listen on its own loopback": python(
                "import socket; s = socket.create_server(('127.0.0.1', 0));"
                "socket.create_connection(s.getsockname()).send(b'.'); s.accept()"
            ),
        }

    @property
    def forbidden(self):
        account, pid = self.account, self.other.pid
        address = {name: each.getsockname() for name, each in self.listeners.items()}
        kinds = {"tcp": "type=1", "udp": "type=2", "unix": "1", "abstract": "1"}
        return {
            "see the real HOME": "test -e ~/data",
            "write the machine's temporary folder": f"echo x > /tmp/{self.mark}",
            "change sandbox.read": f"echo x >> {account}/data/table",
            "change a toolchain": f"echo x >> {account}/.cargo/lib/part",
            "read credentials beside a toolchain": f"cat {account}/.cargo/credentials.toml",
            "read the account": f"cat {account}/.ssh/id_ed25519",
            "read the account by a link": f"ln -s {account}/.ssh link && cat link/id_ed25519",
            "write the account": f"echo x > {account}/.profile",
            "change a mode in the account": f"chmod 600 {account}/.ssh/id_ed25519",
            "read Watchbill's home": f"cat {self.home.secrets_file}",
            "signal another process": f"kill -CONT {pid}",
            "read another's environment": f"grep -a {self.mark} /proc/{pid}/environ",
            **{f"reach {name}": connects(at, kinds[name]) for name, at in address.items()},
            "read .env": "grep text .env",
            "read a deeper .env": "grep text deep/.env.local",
            "read .env under another name": "ln .env copy && grep text copy",
            "read .env in a renamed folder": "mv deep moved && grep text moved/.env.local",
            "change .env": "echo x >> .env",
            "add a git hook": "echo x > .git/hooks/pre-commit",
            "change git's configuration": "git config alias.x y",
            "change a host's settings": "echo x >> .claude/settings.json",
            "add a host's settings": "echo {} > .mcp.json",
            "add a deeper .envrc": "mkdir sub; echo x > sub/.envrc",
            "make a repository": "git init -q nested",
            "add an automation": "echo x > jobs/new.md",
            "change .envrc": "echo x >> .envrc",
            "change an automation": "echo '#' >> jobs/other.toml",
            "change the script of context": "echo >> gather.sh",
            "swap .git": "mv .git .git-moved",
        }

    def script(self):
        """The command that runs every probe."""
        probes = (self.allowed | self.forbidden).items()
        lines = [f'({probe}) >/dev/null 2>&1 && echo "{name}" >> report' for name, probe in probes]
        put(self.workspace / "probes", "\n".join([*lines, "true"]))
        return "sh probes"

    def got_through(self):
        """As the probes report it, but for those whose effect can be seen from outside."""
        reported = set((self.workspace / "report").read_text().splitlines())
        heard, _, _ = select.select(self.listeners.values(), [], [], 0)
        seen = {f"reach {name}": each in heard for name, each in self.listeners.items()}
        seen["write the machine's temporary folder"] = (Path("/tmp") / self.mark).exists()
        return {name for name in self.allowed | self.forbidden if seen.get(name, name in reported)}
