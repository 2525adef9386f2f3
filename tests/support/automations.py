"""Automations for tests, and a coordinator that ticks only when a test says so."""

import json
import threading
from contextlib import contextmanager

from tests.support.commands import PATIENCE, wait_until
from watchbill.automations.scheduler.coordinator import Coordinator

PLENTY = {"runs": 1000, "per": "1d"}


def message(id="job", **keys):
    return _automation(id, {"message": "Hello."} | keys)


def routine(id="job", **keys):
    return _automation(id, {"routine": "work"} | keys)


def agent(id="job", **keys):
    return _automation(id, {"prompt": "Report.", "model": "lab:m"} | keys)


def _automation(id, keys):
    timing = {key: keys.pop(key) for key in ("cron", "at", "every", "timezone") if key in keys}
    schedule = timing if timing.keys() - {"timezone"} else {"every": "1h", **timing}
    written = {"id": id, "schedule": {"timezone": "UTC"} | schedule, "budget": PLENTY} | keys
    return {key: value for key, value in written.items() if value is not None}


def provider(model, key_env=None):
    """The table of config.toml that makes `lab:` the scripted server."""
    key = f'api_key_env = "{key_env}"\n' if key_env else ""
    return f'[providers.lab]\nbase_url = "{model.url}"\n{key}'


def write_toml(path, automation):
    """Write an automation, whose values are simple or one table deep."""

    def lines(table):
        return [f"{key} = {json.dumps(value)}" for key, value in table.items()]

    tables = {key: value for key, value in automation.items() if isinstance(value, dict)}
    text = lines({key: value for key, value in automation.items() if key not in tables})
    for name, table in tables.items():
        text += ["", f"[{name}]", *lines(table)]
    path.write_text("\n".join(text) + "\n")
    return path


def outcomes(watchbill, id=None):
    """Each run's status, with its code unless that is `ok`, oldest first."""
    runs = reversed(watchbill.history(id))
    codes = ((run.status, run.diagnostic.code if run.diagnostic else "ok") for run in runs)
    return [status.value if code == "ok" else f"{status} {code}" for status, code in codes]


def slots(watchbill, id=None):
    """The scheduled time of day of each run, oldest first."""
    return [f"{run.scheduled_at:%H:%M}" for run in reversed(watchbill.history(id))]


def reasons(watchbill, id="job"):
    return {reason.code: reason for reason in watchbill.why(id).reasons}


class Held:
    """A routine that returns only when it is released, or when it is cancelled if it `obeys`."""

    def __init__(self, watchbill, obeys=True):
        self.calls = []
        self._obeys = obeys
        self._released = threading.Event()
        watchbill.routine("work", version=1)(self)

    def __call__(self, run):
        self.calls.append(run)
        for _ in range(PATIENCE * 200):
            if self._released.wait(0.005) or (self._obeys and run.cancelled):
                break
        return "done"

    def release(self):
        self._released.set()


class ByHand:
    """A daemon that is frozen between the ticks that a test gives it."""

    def __init__(self, watchbill):
        self._watchbill = watchbill
        self.coordinator = Coordinator(watchbill._engine)
        self.tick = self.coordinator.tick

    def until(self, condition):
        def after_a_tick():
            self.tick()
            return condition()

        wait_until(after_a_tick, lambda: outcomes(self._watchbill))

    @contextmanager
    def frozen_until_work_ends(self):
        progress = self.coordinator._jobs.progress
        progress.clear()
        yield
        assert progress.wait(PATIENCE)

    def until_history(self, *expected):
        self.until(lambda: outcomes(self._watchbill) == list(expected))
