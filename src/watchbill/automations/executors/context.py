"""An automation's `context` command: how it is started, and whether it worked.

A shell reports only the last stage of a pipeline, so `curl -f URL | jq .` succeeds when curl fails.
`pipefail` is no cure: it changes what conditions mean, and names only the last stage that failed.
Bash is asked for every stage's exit code instead, which leaves the command's own logic alone.
"""

import re
import shlex
import signal
from collections.abc import Container

from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.processes import Completed

KEPT_BYTES = 256 * 1024

_STAGES = "watchbill-stages:"
_REPORT = re.compile(rf"\n{_STAGES}([\d ]+)\n")
_PRELUDE = (
    "exec 19>&2; _watchbill_stages() {"
    f""" [ $# -lt 2 ] || printf '\\n{_STAGES}%s\\n' "$*" >&19; }}; """
    """trap '_watchbill_stages "${PIPESTATUS[@]}"' DEBUG EXIT; """
)
_READER_LEFT = re.compile(r"Broken ?pipe|Fail\w+ writing (output|body)|EPIPE", re.IGNORECASE)
_ANSWERS_NO_WITH_ONE = re.compile(r"\b(\w*grep|rg|diff|cmp)\b")


def for_shell(command: str) -> str:
    if "|" not in command:
        return command
    # These options make bash behave as /bin/sh does.
    watched = f"exec bash --posix -O xpg_echo -c {shlex.quote(_PRELUDE + command)} sh"
    return f"command -v bash >/dev/null && {watched}\n{command}"


def check(command: str, done: Completed, accepted: Container[int]) -> None:
    """Raise `Failed` unless the command, and each stage of its pipelines, did its job."""
    said = _REPORT.sub("", done.stderr).strip()
    if done.exit_code not in accepted:
        raise _failed(f"The context command exited with {done.exit_code}.", said)
    for report in _REPORT.findall(done.stderr):
        for stage, code in enumerate(map(int, report.split()[:-1]), start=1):
            cut_short = code == 128 + signal.SIGPIPE or (done.stdout and _READER_LEFT.search(said))
            found_nothing = code == 1 and not said and _ANSWERS_NO_WITH_ONE.search(command)
            if code and code not in accepted and not (cut_short or found_nothing):
                raise _failed(f"Stage {stage} of the context pipeline exited with {code}.", said)


def _failed(what: str, said: str) -> Failed:
    message = f"{what} {said[-500:]}".strip()
    remedy = "Fix the command, or add its exit code to context_ok_exit."
    return Failed(FailureClass.EXECUTION, Phase.CONTEXT, "context-failed", message, remedy)
