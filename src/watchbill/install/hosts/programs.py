"""Running a host's own commands, against the settings that Watchbill was installed into."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.base.errors import Refused
from watchbill.install.hosts.installation import HostName, Installation

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class _Habits:
    program: str
    variable: str
    """It names the folder of settings."""
    usual_folder: str


_HABITS = {
    HostName.DSH: _Habits("dsh", "DSH_HOME", ".dsh"),
    HostName.CLAUDE_CODE: _Habits("claude", "CLAUDE_CONFIG_DIR", ".claude"),
    HostName.CODEX: _Habits("codex", "CODEX_HOME", ".codex"),
}


def settings_folder(host: HostName) -> Path:
    habits = _HABITS[host]
    chosen = os.environ.get(habits.variable, "").strip() or Path.home() / habits.usual_folder
    return Path(chosen).expanduser().absolute()


def how_to_select(installation: Installation) -> str | None:
    """What the owner must do first, if `watchbill install` would now act on other settings."""
    if settings_folder(installation.host) == installation.settings:
        return None
    variable = _HABITS[installation.host].variable
    if _is_usual(installation):
        return f"First run `unset {variable}`."
    return f"First run `export {variable}={shlex.quote(str(installation.settings))}`."


def find(installation: Installation) -> str:
    name = installation.program or _HABITS[installation.host].program
    # The `dsh` extra puts its program beside Watchbill's, which need not be on PATH.
    folders = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    if found := shutil.which(name, path=folders):
        return found
    message = f"{HOSTS[installation.host].title} was not found as `{name}`."
    raise Refused("missing-host", message, "Install it, or give its path with --command.")


def environment(installation: Installation) -> dict[str, str]:
    habits = _HABITS[installation.host]
    env = {**os.environ, habits.variable: str(installation.settings)}
    if _is_usual(installation) and installation.host == HostName.CLAUDE_CODE:
        del env[habits.variable]  # Setting it would also move ~/.claude.json.
    return env


def run(installation: Installation, *arguments: str) -> str:
    argv = [find(installation), *arguments]
    try:
        done = subprocess.run(
            argv,
            env=environment(installation),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise failed(installation, f"`{shlex.join(argv)}` failed: {error}") from error
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[-1000:]
        raise failed(installation, f"`{shlex.join(argv)}` failed: {said}")
    return done.stdout


def failed(installation: Installation, problem: str) -> Refused:
    title = HOSTS[installation.host].title
    remedy = f"Check that {title} starts and is up to date, and run this again."
    return Refused("host-failed", problem, remedy)


def _is_usual(installation: Installation) -> bool:
    return installation.settings == Path.home() / _HABITS[installation.host].usual_folder
