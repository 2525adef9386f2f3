"""The login that a host has stored for the owner, kept out of the agent's reach.

Only the host knows where its login is and how to renew it. So a second copy is started outside the
sandbox, with no tools and a prompt that no model will see, and its first request gives the headers.
The copy that does the work holds a placeholder, as it does in place of a key.
"""

import asyncio
import time
from dataclasses import replace

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.hosts.launch import CHECK_VERSION, Launcher, Stage, started
from watchbill.agents.hosts.relay import ModelQuestion, Relay
from watchbill.agents.providers.provider_failures import provider_failure
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.secrets import Secrets
from watchbill.sandbox.reach import Reach
from watchbill.sandbox.scratch import scratch_folder
from watchbill.sandbox.session import Sandbox

KEY_HEADERS = ("authorization", "x-api-key")
FRESH_SECONDS = 4 * 60
"""A token can run out during a turn, so the host is asked again after this long."""
GRACE_SECONDS = 2
"""How long the host then gets to put its files in order."""

_ACCOUNT_HEADERS = ("chatgpt-account-id",)


class StoredLogin:
    def __init__(self, launcher: Launcher, stage: Stage, secrets: Secrets) -> None:
        self._launcher = launcher
        self._stage = stage
        self._secrets = secrets
        self._headers: dict[str, str] = {}
        self._stale_at = 0.0

    async def headers(self) -> dict[str, str]:
        if time.time() >= self._stale_at:
            self._headers = await self._ask_host()
            self._stale_at = time.time() + FRESH_SECONDS
        return self._headers

    async def _ask_host(self) -> dict[str, str]:
        agent = self._stage.turn.agent
        title = HOSTS[agent.runner].title
        relay = Relay(self._launcher.wire_for(agent).PATH, {})
        with scratch_folder() as empty:
            turn = self._stage.turn.but(prompt="Hello.", workspace=empty, tools=(), pass_env=())
            async with Sandbox(Reach.unconfined(empty)) as outside, relay.open() as access:
                stage = replace(self._stage, turn=turn, relay=access, sandbox=outside)
                stage = replace(stage, folder=await outside.open(), holds_login=True)
                async with started(self._launcher, stage, turn.prompt, self._secrets) as process:
                    question = await relay.next_question(process)
                    if question:
                        await relay.stop()
                        await asyncio.wait([process], timeout=GRACE_SECONDS)
        if not isinstance(question, ModelQuestion):
            ended = process.result()
            said = f"{ended.stderr.strip()}\n{ended.stdout}".strip()[-1000:]
            message = f"{title} exited with code {ended.exit_code} without its login. {said}"
            remedy = f"Check that it is logged in. {CHECK_VERSION}"
            raise Failed(
                FailureClass.CONFIGURATION, Phase.SETUP, "host-not-started", message, remedy
            )
        if question.headers.keys().isdisjoint(KEY_HEADERS):
            raise provider_failure("rejected-login", agent.model, f"{title} is not logged in.")
        wanted = (*KEY_HEADERS, *_ACCOUNT_HEADERS)
        return {name: value for name, value in question.headers.items() if name in wanted}
