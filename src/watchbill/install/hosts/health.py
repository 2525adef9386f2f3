"""Whether the guard is live: its files are in place, the host would run it, and it can deny."""

import json
import subprocess
from collections.abc import Iterator

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.base.errors import Refused, WatchbillError
from watchbill.base.findings import Finding
from watchbill.base.home import Home
from watchbill.install.hosts import contents, installer, programs
from watchbill.install.hosts.installation import Installation, read_receipt, receipts


def findings(home: Home) -> Iterator[Finding]:
    """Only the hosts that this home was installed into are asked."""
    for path in receipts(home):
        if installation := read_receipt(path):
            yield from _examine(installation.but(home=home.path))
        else:
            message = f"{path} is damaged, so a host's guard cannot be checked."
            remedy = "Delete it, and run `watchbill install` for that host again."
            yield Finding(code="plugin-outdated", message=message, remedy=remedy)


def require_live(installation: Installation) -> None:
    if installer.outdated(installation):
        message = "The plugin is missing, changed, or from another version or place of Watchbill."
        raise Refused("plugin-outdated", message, f"Run `watchbill install {installation.host}`.")
    installer.HOSTS[installation.host].require_live(installation)
    _require_a_denial(installation)


def _examine(installation: Installation) -> Iterator[Finding]:
    host = installation.host
    try:
        require_live(installation)
    except (WatchbillError, OSError) as error:
        if not isinstance(error, WatchbillError):
            error = Refused("plugin-outdated", f"{error}.", "Check its permissions.")
        way_out = f"To stop using it: watchbill uninstall {host}"
        remedies = (programs.how_to_select(installation), error.remedy, way_out)
        yield Finding(
            code=error.code,
            subject=host,
            message=f"{HOSTS[host].title} ({installation.settings}) may be unguarded."
            f" {error.message}",
            remedy=" ".join(filter(None, remedies)),
        )


def _require_a_denial(installation: Installation) -> None:
    """Put to the guard a call that it must always deny: a read of Watchbill's home."""
    command = contents.guard_command(installation)
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "doctor",
        "cwd": "/",
        "tool_name": "Read",
        "tool_input": {"file_path": str(Home(installation.home).config_file)},
    }
    try:
        done = subprocess.run(
            command,
            input=json.dumps(event),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=contents.GUARD_SECONDS,
        )
        denied, said = _is_denial(done.stdout), done.stderr.strip()[-500:]
    except (OSError, subprocess.TimeoutExpired) as error:
        denied, said = False, str(error)
    if not denied:
        message = f"{command[0]} did not deny a call that it must. {said}".strip()
        remedy = f"Install Watchbill again, and run `watchbill install {installation.host}`."
        raise Refused("guard-broken", message, remedy)


def _is_denial(printed: str) -> bool:
    try:
        answer = json.loads(printed)
    except ValueError:
        return False
    decision = answer.get("hookSpecificOutput", {}).get("permissionDecision")
    return decision == "deny" or bool(answer.get("denial"))
