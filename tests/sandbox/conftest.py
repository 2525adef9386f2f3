import asyncio
import os
import sys

import pytest

from tests.support.hosts import account, host
from watchbill.base.failures import Failed
from watchbill.config.sandbox import Allowed
from watchbill.sandbox import selection
from watchbill.sandbox.planning import plan, settle
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.supervising import Standby

__all__ = ["account", "host"]

BACKENDS = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """Each back end in turn. CI sets SANDBOX_TESTS, and so may lack none."""
    monkeypatch.setenv("WATCHBILL_SANDBOX", request.param)
    try:
        asyncio.run(selection.proven(in_place=True))
    except Failed as error:
        if "SANDBOX_TESTS" in os.environ or "the self-test could" in str(error):
            raise
        pytest.skip(str(error))
    return request.param


class Notes:
    def __init__(self):
        self.connections = []
        self.told = []

    def connection(self, *connection):
        self.connections.append(connection)

    def note(self, code, text):
        self.told.append(text)


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def confined(workspace, home, notes):
    """Run commands in one sandbox, and return how the last ended."""

    def run(*commands, reach=None, **allowed):
        async def in_turn():
            given = reach or plan(settle(Allowed(**allowed), workspace), workspace, home)
            standby = Standby(given, run_id="run-1", env={}, max_bytes=20_000)
            async with Sandbox(given, notes) as sandbox, standby:
                for command in commands:
                    standby.expect()
                    done = await sandbox.shell_under(standby, command)
                    sandbox.explain(done.stderr)
                return done

        return asyncio.run(in_turn())

    return run
