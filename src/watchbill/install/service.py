"""The file that has systemd or launchd keep `watchbill serve` running for one home."""

import os
import plistlib
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from math import ceil
from pathlib import Path

from platformdirs import user_data_path

from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput, Refused
from watchbill.base.files import write_file
from watchbill.base.home import Home
from watchbill.config import load_config

_MARK = "Written by `watchbill install service`, which may write it again."
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_TIME_TO_EXIT = timedelta(seconds=15)


@dataclass(frozen=True)
class Service:
    path: Path
    text: str
    start_commands: tuple[str, ...]
    stop_commands: tuple[str, ...]
    link: Path | None = None
    """What enabling it makes, and what would dangle without the file."""


@dataclass(frozen=True)
class _Launch:
    suffix: str
    """Tells the services of several homes apart. The default home has none."""
    command: list[str]
    environment: dict[str, str]
    stop_seconds: int


def service_for(home: Home, platform: str = sys.platform, python: str = sys.executable) -> Service:
    scheduler = load_config(home).scheduler
    # Runs get the grace, then their cancellation does, then sends in flight.
    stopping = 2 * scheduler.shutdown_grace + scheduler.cancel_grace + _TIME_TO_EXIT
    is_default = home.path == user_data_path("watchbill").resolve()
    # A service has no shell profile, yet must find the hosts and commands that the owner can.
    folders = [folder for folder in os.get_exec_path() if folder.startswith("/")]
    launch = _Launch(
        suffix="" if is_default else "-" + digest_bytes(os.fsencode(home.path))[:8],
        command=[python, "-m", "watchbill", "serve"],
        environment={"WATCHBILL_HOME": str(home.path), "PATH": ":".join(folders)},
        stop_seconds=ceil(stopping.total_seconds()),
    )
    for text in (python, *launch.environment.values()):
        if _UNWRITABLE.search(text):
            message = f"A service file cannot hold the path {text!a}."
            raise BadInput("unusable-path", message, "Use a UTF-8 path without control characters.")
    return _launchd(launch, home) if platform == "darwin" else _systemd(launch)


def install(service: Service, home: Home) -> bool:
    """Write the file, and say whether that changed anything."""
    with _explained(service):
        if _ours(service) == service.text:
            return False
        home.create()
        service.path.parent.mkdir(parents=True, exist_ok=True)
        write_file(service.path, service.text, mode=0o644)  # launchd refuses any looser mode.
    return True


def uninstall(service: Service) -> bool:
    """Remove the file, and say whether there was one."""
    with _explained(service):
        if _ours(service) is None:
            return False
        if service.link and service.link.is_symlink():
            service.link.unlink()
        service.path.unlink()
    return True


def _ours(service: Service) -> str | None:
    """The file's present text. One that somebody else wrote is refused."""
    if not service.path.exists():
        return None
    text = service.path.read_text(encoding="utf-8", errors="replace")
    if _MARK not in text:
        message = f"Watchbill did not write {service.path}, and has left it alone."
        raise Refused("foreign-service", message, "Move that file away, and run this again.")
    return text


@contextmanager
def _explained(service: Service) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot change {service.path}: {error.strerror}."
        raise Refused("service-unwritable", message, "Check that folder's permissions.") from error


def _systemd(launch: _Launch) -> Service:
    name = f"watchbill{launch.suffix}.service"
    configured = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    folder = (configured if configured.is_absolute() else Path.home() / ".config") / "systemd/user"
    command = launch.command
    if re.search(r"""["'\\$]""", command[0]):
        # systemd takes these characters in an argument, and not in a program's own path.
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
    lines = [
        f"# {_MARK}",
        f"# To keep a change of your own, use: systemctl --user edit {name}",
        "[Unit]",
        "Description=Watchbill",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quote(word.replace("$", "$$")) for word in command),
        *(f"Environment={_quote(f'{key}={value}')}" for key, value in launch.environment.items()),
        "WorkingDirectory=/",
        "Restart=on-failure",
        "RestartSec=10",
        "KillMode=mixed",
        f"TimeoutStopSec={launch.stop_seconds}",
        "OOMPolicy=continue",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    reload = "systemctl --user daemon-reload"
    return Service(
        path=folder / name,
        text="\n".join(lines) + "\n",
        start_commands=(
            reload,
            f"systemctl --user enable {name}",
            f"systemctl --user restart {name}",
            "loginctl enable-linger",
        ),
        stop_commands=(f"systemctl --user stop {name}", reload),
        link=folder / "default.target.wants" / name,
    )


def _quote(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'


def _launchd(launch: _Launch, home: Home) -> Service:
    label = f"local.watchbill{launch.suffix}"
    path = Path.home() / "Library/LaunchAgents" / f"{label}.plist"
    log = str(home.path / "service.log")
    agent = {
        "Label": label,
        "ProgramArguments": launch.command,
        "EnvironmentVariables": launch.environment,
        "WorkingDirectory": "/",
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": launch.stop_seconds,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    domain = f"gui/{os.getuid()}"
    return Service(
        path=path,
        text=plistlib.dumps(agent).decode().replace("<plist", f"<!-- {_MARK} -->\n<plist", 1),
        start_commands=(shlex.join(["launchctl", "bootstrap", domain, str(path)]),),
        stop_commands=(f"launchctl bootout {domain}/{label}",),
    )
