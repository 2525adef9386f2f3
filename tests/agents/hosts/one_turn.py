"""Stands in for the daemon: performs the turn on standard input, so that a test can kill it."""

import asyncio
import sys

from watchbill.agents.runners import Runners
from watchbill.agents.turn import Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets


async def allow(tool):
    pass


turn = Turn.model_validate_json(sys.stdin.read())
runner = Runners(Home.find()).get(turn.agent)
print(asyncio.run(runner.run(turn, Secrets({}, {"LAB_KEY": "key"}), allow, CancelSignal())))
