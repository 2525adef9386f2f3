"""The owner's own commands, `context` and `command`: how one is run, and whether it worked.

A shell reports only the last stage of a pipeline, so `curl -f URL | jq .` succeeds when curl fails.
`pipefail` is no cure: it changes what conditions mean, and names only the last stage that failed.
Bash is asked for every stage's exit code instead, which leaves the command's own logic alone.
Without bash, a failed stage shows only when the pipeline prints errors and nothing else.
"""

import os
import re
import shlex
import signal
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from watchbill.automations.definitions.definition import AgentWork, CommandWork
from watchbill.automations.executors.executor import Snapshot
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.processes import Completed, in_shell, run_program
from watchbill.base.secrets import Secrets
from watchbill.sandbox import following

KEPT_BYTES = 256 * 1024

_STAGES = "watchbill-stages:"
_UNWATCHED = "watchbill-no-bash:"
_REPORT = re.compile(rf"\n{_STAGES}([\d ]+)\n")
_PRELUDE = "; ".join(
    [
        "exec 19>&2",
        '_watchbill_stages() { case "$*" in *[1-9]*" "*)'
        f""" printf '\\n{_STAGES}%s\\n' "$*" >&19;; esac; }}""",
        """_watchbill_report='_watchbill_stages "${PIPESTATUS[@]}"'""",
        "set -T",  # Functions, subshells and $(...) inherit these traps, but not that of EXIT.
        """trap "$_watchbill_report" RETURN""",
        """trap "$_watchbill_report"'; [ "${_watchbill_depth-}" = $BASH_SUBSHELL ] ||"""
        """ { _watchbill_depth=$BASH_SUBSHELL; trap "$_watchbill_report" EXIT; }' DEBUG""",
        "",
    ]
)
_READER_LEFT = re.compile(r"Broken ?pipe|Fail\w+ writing (output|body)|EPIPE", re.IGNORECASE)
_ANSWERS_NO_WITH_ONE = re.compile(r"\b(\w*grep|rg|diff|cmp)\b")


def environment(snapshot: Snapshot, secrets: Secrets) -> dict[str, str]:
    work, previous = snapshot.definition.work, snapshot.previous
    assert isinstance(work, AgentWork | CommandWork)
    last_success = f"{previous.started_at:%Y-%m-%dT%H:%M:%SZ}" if previous else ""
    return {
        **secrets.passed(work.pass_env),
        "WATCHBILL_LAST_SUCCESS_AT": last_success,
        "WATCHBILL_WORKSPACE": snapshot.definition.workspace,
    }


async def run(
    command: str,
    snapshot: Snapshot,
    folder: Path,
    secrets: Secrets,
    env: Mapping[str, str],
    home: Home,
) -> Completed:
    with (
        _payload_file(snapshot.payload) as file,
        following.command(command, folder, snapshot.log_if_watching(home)) as supervisor,
    ):
        occasion = {
            "WATCHBILL_PAYLOAD_FILE": file,
            "WATCHBILL_SCHEDULED_AT": f"{snapshot.scheduled_at:%Y-%m-%dT%H:%M:%SZ}",
        }
        return await run_program(
            for_shell(command),
            cwd=folder,
            run_id=snapshot.run_id,
            env={**environment(snapshot, secrets), **env, **occasion},
            max_bytes=KEPT_BYTES,
            keep_end=True,
            keep_start=KEPT_BYTES // 4,  # A log's newest lines matter most.
            secrets=secrets,
            supervisor=supervisor,
        )


@contextmanager
def _payload_file(payload: str | None) -> Iterator[str]:
    """A payload is untrusted, so it is never part of a command line. With none, this is empty."""
    if payload is None:
        yield os.devnull
        return
    with TemporaryDirectory(prefix="watchbill-payload-") as folder:
        file = Path(folder, "payload")
        file.write_bytes(payload.encode())
        yield str(file)


def for_shell(command: str) -> list[str]:
    if "|" not in command:
        return in_shell(command)
    # These options make bash behave as /bin/sh does.
    watched = f"exec bash --posix -O xpg_echo -c {shlex.quote(_PRELUDE + command)} sh"
    return in_shell(f"command -v bash >/dev/null && {watched}; printf {_UNWATCHED} >&2\n{command}")


def check(command: str, done: Completed, accepted: Container[int]) -> None:
    """Raise `Failed` unless the context command did its job."""
    message, said = fault(command, done, accepted, "context command"), error_output(done)
    if done.stderr.startswith(_UNWATCHED) and said and not done.stdout.strip():
        message = message or f"The context pipeline printed nothing but errors. {said[-500:]}"
    if message:
        remedy = "Fix the command, or add its exit code to context_ok_exit."
        raise Failed(FailureClass.EXECUTION, Phase.CONTEXT, "context-failed", message, remedy)


def fault(command: str, done: Completed, accepted: Container[int], name: str) -> str | None:
    """What went wrong, unless the command and each stage of its pipelines did its job."""
    said = error_output(done)
    if done.exit_code not in accepted:
        return f"The {name} exited with {done.exit_code}. {said[-500:]}".strip()
    for report in _REPORT.findall(done.stderr):
        for stage, code in enumerate(map(int, report.split()[:-1]), start=1):
            cut_short = code == 128 + signal.SIGPIPE or (done.stdout and _READER_LEFT.search(said))
            # A 1 that is accepted for the sake of grep must not excuse a stage that complains.
            may_mean_no = code == 1 and _ANSWERS_NO_WITH_ONE.search(command)
            is_fine = not said if may_mean_no else code in accepted
            if code and not (is_fine or cut_short):
                pipeline = f"{name.split()[0]} pipeline"
                return f"Stage {stage} of the {pipeline} exited with {code}. {said[-500:]}".strip()
    return None


def error_output(done: Completed) -> str:
    return _REPORT.sub("", done.stderr).removeprefix(_UNWATCHED).strip()
