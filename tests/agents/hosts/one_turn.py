"""Stands in for the daemon: performs the turn on standard input, so that a test can kill it."""

import asyncio
import sys

from watchbill.agents.journal import Journal, NoLedger
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets


class Allowing(NoLedger):
    async def admit(self, call, steps):
        pass


async def perform(turn):
    secrets = Secrets({}, {"LAB_KEY": "key"})
    runner = Runners(Home.find()).get(turn.agent)
    return await runner.run(turn, secrets, Journal(Allowing(), secrets), CancelSignal())


print(asyncio.run(perform(Turn.model_validate_json(sys.stdin.read()))))
