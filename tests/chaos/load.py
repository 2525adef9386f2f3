"""What the daemons are given to do."""

from tests.chaos.clock import START
from tests.support.automations import provider

LEASE_SECONDS = 3
LOCK_TIMEOUT_SECONDS = LEASE_SECONDS / 3
RECOVERY, RECOVERY_SECONDS = "recovery-main", 59

BUDGETS = {
    "plenty": {"runs": 10**9, "seconds": 86400},
    "few-runs": {"runs": 4, "seconds": 40},
    "few-tokens": {"runs": 10**9, "tokens": 2500, "seconds": 120},
}
TOKENS_PER_REPLY = (700, 100)

_IDEMPOTENT = {"retry_safety": "idempotent", "max_retries": 2, "retry_backoff": "1s"}
_RETRIES = {"max_retries": 2, "retry_backoff": "1s"}
_REPLAY = {"misfire": "bounded-replay", "replay_limit": 2, "overlap": "queue-one"}
_CODING = {"tools": ["write_file", "shell"], "isolate": "worktree"}


def _agent(task, **keys):
    """The context tells the model which run is asking."""
    return {"prompt": task, "model": "lab:m", "context": 'echo "run=$WATCHBILL_RUN"', **keys}


AUTOMATIONS = {
    "pay": (4, {"routine": "once", **_RETRIES}),
    "pay-replayed": (17, {"routine": "once", **_REPLAY}),
    "pay-newest": (13, {"routine": "once-async", "overlap": "cancel-previous", "misfire": "skip"}),
    "pay-rationed": (7, {"routine": "once", "budget": "few-runs"}),
    "sync": (11, {"routine": "repeatable", "overlap": "queue-one", **_IDEMPOTENT}),
    "sync-slowly": (7, {"routine": "repeatable-slow", **_IDEMPOTENT}),
    "sync-rationed": (13, {"routine": "repeatable", "budget": "few-runs", **_IDEMPOTENT}),
    "write": (127, _agent("Write a file.", tools=["write_file"], deliver_to="hook", **_RETRIES)),
    "browse": (29, _agent("Browse.", tools=["fetch_url"], **_RETRIES)),
    "report": (
        23,
        _agent(
            "Report.", budget="few-tokens", limits={"max_total_tokens": 1000}, deliver_to="hook"
        ),
    ),
    "fragile": (53, _agent("Break sometimes.")),
    "greet": (31, {"message": "Hello.", "deliver_to": "hook"}),
    "page": (47, _agent("Page me.", deliver_to="chat", approvals_to="inbox")),
    "listen": (None, {"routine": "once", **_RETRIES}),
    "forbidden": (None, {"routine": "once"}),
    "fix": (None, _agent("Fix it.", **_CODING, hold=["shell"])),
    "build": (None, _agent("Build it.", **_CODING)),
}
"""By id: the seconds between slots, if it has a schedule, and the rest of the definition."""


def automation(id, site, receiver=None, **changes):
    seconds, keys = AUTOMATIONS[id]
    schedule = {"every": f"{seconds}s", "anchor": START.isoformat(), "timezone": "UTC"}
    shared = {"id": id, "schedule": schedule, "workspace": str(site.workspace), "budget": "plenty"}
    if seconds is None:
        shared["schedule"] = {"at": "2100-01-01T00:00:00", "timezone": "UTC"}
    if "fetch_url" in keys.get("tools", ()):
        shared["fetch_hosts"] = [receiver]
    if "isolate" in keys:
        shared |= {"workspace": str(site.repository), "sandbox": {"write": [str(site.pipe.parent)]}}
    return shared | keys | changes


def configuration(model, receiver):
    budgets = "".join(
        f'[budgets.{name}]\nruns = {terms["runs"]}\nper = "{terms["seconds"]}s"\n'
        + (f"tokens = {terms['tokens']}\n" if "tokens" in terms else "")
        for name, terms in BUDGETS.items()
    )
    return f"""\
[scheduler]
duty_lease = "{LEASE_SECONDS}s"
task_lease = "{LEASE_SECONDS}s"
misfire_grace = "2s"
max_concurrency = 8

[backups]
keep = 2

[[rules]]
effect = "deny"
resource = {{ id = "forbidden" }}

[proposals]
budget = "plenty"
deliver_to = "hook"
expire_after = "20s"

[channels.hook]
webhook = "{receiver.url}"
secret_env = "HOOK_SECRET"
timeout = "5s"

[channels.chat]
apprise_env = "CHAT_URL"
timeout = "5s"

{provider(model, key_env="LAB_KEY")}
{budgets}"""
