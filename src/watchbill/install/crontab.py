"""`import crontab`: a user's crontab as job files, each as close to its line as a job can be."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from watchbill.agents.tools.mcp_variables import is_written_secret
from watchbill.automations.definitions import export
from watchbill.base.errors import BadInput
from watchbill.base.files import create_file
from watchbill.base.home import Home
from watchbill.install import ids
from watchbill.schedule.cron import load_cron, parse_cron
from watchbill.schedule.zones import parse_zone

MAX_BYTES = 1024 * 1024
MAX_JOBS = 1000

_SETTING = re.compile(r"([A-Za-z_]\w*)\s*=\s*(?:\"(.*)\"|'(.*)'|(.*))", re.ASCII)
_ENTRY = re.compile(r"(@\w+|(?:\S+\s+){4}\S+)\s+(.+)")
_FOR_CRON = ("MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING", "RANDOM_DELAY")
_NOT_A_NAME = re.compile(
    r"[-\d&|;(){}\[\]!].*|\$.*|\w+=.*|.*\.lock|(ba|da|z)?sh|python[\d.]*|node|ruby|perl|php"
    r"|env|nice|ionice|nohup|flock|timeout|chronic|sudo|exec|test|sleep|run"
)


@dataclass
class Imported:
    files: list[Path] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """For each line that gave no job, its number and the reason."""
    notes: list[str] = field(default_factory=list)


def import_crontab(data: bytes, folder: Path, home: Home) -> Imported:
    """It applies nothing, and replaces no file. Importing the same lines again adds none."""
    imported, settings, jobs = Imported(), dict[str, str](), []
    for number, line in enumerate(map(str.strip, _decode(data).split("\n")), start=1):
        if setting := _SETTING.fullmatch(line):
            settings[setting[1]] = setting[setting.lastindex or 0]
        elif line and not line.startswith("#"):
            try:
                job, notes = _job(line, settings)
            except ValueError as error:
                imported.skipped.append(f"Line {number}: {error}")
            else:
                jobs.append(job)
                imported.notes += [f"Line {number}: {each}" for each in notes]
    if not 0 < len(jobs) <= MAX_JOBS:
        message = f"That crontab has {len(jobs):,} jobs, and from 1 to {MAX_JOBS:,} are imported."
        remedy = "Use it as in: crontab -l | watchbill import crontab"
        raise BadInput("invalid-crontab", "\n".join([message, *imported.skipped[:20]]), remedy)
    if "MAILTO" in settings:
        imported.notes.append("MAILTO is not used: output goes to the inbox, or to deliver_to.")
    folder.mkdir(parents=True, exist_ok=True)
    applied = set(ids.in_use(home))
    for job in jobs:
        imported.files.append(_write(job, folder, applied, set(imported.files)))
    return imported


def _decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        message = f"That is larger than the limit of {MAX_BYTES:,} bytes."
        raise BadInput("file-too-large", message, "Check that it is a crontab.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise BadInput("not-utf-8", "That is not UTF-8 text.", "Save it as UTF-8.") from None


def _job(line: str, settings: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Raises ValueError with the reason."""
    entry = _ENTRY.fullmatch(line)
    if entry is None or "\0" in line:
        raise ValueError("This is neither a setting nor five fields and a command.")
    if entry[1].lower() == "@reboot":
        raise ValueError("@reboot is no time that can be scheduled. Leave it in the crontab.")
    if re.match(r"root\s", entry[2]):
        raise ValueError("It names a user, as /etc/crontab does. A job runs as you: remove that.")
    cron, zone = parse_cron(entry[1]), settings.get("CRON_TZ")
    command, notes = _command(entry[2], settings)
    secret = [name for name, value in settings.items() if is_written_secret(name, value)]
    notes += [f"{name} was not copied. Put it in secrets.env in the home." for name in secret]
    left_out = {*_FOR_CRON, "CRON_TZ", *secret}
    exports = [f"export {k}={shlex.quote(v)}" for k, v in settings.items() if k not in left_out]
    job = {
        "id": _name(entry[2]),
        "command": "\n".join([*exports, command]),
        "workspace": settings.get("HOME", "~"),
        **({"pass_env": secret} if secret else {}),
        "schedule": f"CRON_TZ={parse_zone(zone)} {cron}" if zone else cron,
        "misfire": "skip",
        "limits": {"timeout": "1d"},
        "budget": {"runs": max(10, 2 * len(load_cron(cron).times_of_day)), "per": "1d"},
    }
    return job, notes


def _command(written: str, settings: dict[str, str]) -> tuple[str, list[str]]:
    """To cron, a bare % ends the command, and what follows is its input."""
    command, *lines = (part.replace("\\%", "%") for part in re.split(r"(?<!\\)%", written))
    notes = []
    if not command.strip():
        raise ValueError("It has no command.")
    if re.search(r"(?<![&>])&\s*$", command):
        notes.append("A job's background processes end with it. Remove the &.")
    if (shell := settings.get("SHELL", "/bin/sh")) != "/bin/sh":
        command = f"{shlex.quote(shell)} -c {shlex.quote(command)}"
    if lines:
        notes.append("As in cron, what follows a bare % is the command's input.")
        command = f"printf '%s\\n' {shlex.join(lines)} | {{\n{command}\n}}"
    return command, notes


def _name(command: str) -> str:
    """After the first program that says something about the job."""
    words = re.sub(r"\b(cd|source|\.) +\S+|[<>]+ *\S+|[\"']|%.*", " ", command).split()
    programs = (word.rstrip(";").rpartition("/")[2] for word in words)
    program = next((each for each in programs if each and not _NOT_A_NAME.fullmatch(each)), "job")
    return ids.as_id(re.sub(r"\.\w{1,4}$", "", program))


def _write(job: dict[str, Any], folder: Path, applied: set[str], written: set[Path]) -> Path:
    for name in ids.numbered(job["id"]):
        file = folder / f"{name}.toml"
        if file in written:
            continue
        text = export.as_text(job | {"id": name})
        is_there = file.is_file() and file.read_bytes() == text.encode()
        if is_there or (name not in applied and create_file(file, text)):
            break
    return file
