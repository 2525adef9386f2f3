"""What a turn has said, used and done so far, and the rules on a reply that all runners share.

Everything is noted as it happens, so that a failure or a cancel at any point leaves a true reply.
"""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from enum import Enum, auto

from pydantic import JsonValue

from watchbill.agents.journal import Journal, ReplyEntry, RequestEntry
from watchbill.agents.providers.meter import Meter
from watchbill.agents.providers.provider_failures import provider_failure
from watchbill.agents.schemas.output_schema import check_output_schema, parse_output
from watchbill.agents.tools.tool import well_formed
from watchbill.agents.tools.toolbox import Request, Toolbox
from watchbill.agents.turn import Reply, Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets

MAX_QUOTED_CHARACTERS = 2000

_REASONING = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
"""How an open model's reasoning arrives from a server that does not set it apart."""


class Ending(Enum):
    """Why a model stopped writing."""

    COMPLETE = auto()
    CUT_OFF = auto()
    FILTERED = auto()
    BROKEN_OFF = auto()


class TurnState:
    def __init__(
        self, turn: Turn, home: Home, secrets: Secrets, journal: Journal, cancel: CancelSignal
    ) -> None:
        self.turn = turn
        self.secrets = secrets
        self.cancel = cancel
        self.journal = journal
        self.meter = Meter(turn, journal)
        self.toolbox = Toolbox(turn, home, secrets, journal, cancel)
        self.instructions = _instructions_for(turn)
        self.prompt = well_formed(turn.prompt)
        self._has_asked = False
        self._text = ""
        self._data: JsonValue = None
        self._cut_off = False

    async def hold(self, converse: Callable[[], Awaitable[None]]) -> Reply:
        """The reply to which `converse` leads, however it ends."""
        failure = None
        try:
            self.meter.check_setup()
            _check_schema_of(self.turn)
            await converse()
        except Failed as failed:
            failure = failed.failure
        except Exception as error:  # Even after a bug, the owner must learn what was done.
            failure = _unforeseen(self.quote(repr(error))).failure
        finally:
            await self.toolbox.close()
        usage = self.meter.usage
        return Reply(
            text=self._text,
            data=self._data,
            cut_off=self._cut_off,
            prompt_sent=usage.requests > 0,
            usage=usage,
            reported=self.meter.reported,
            tool_calls=tuple(self.toolbox.calls),
            failure=failure,
        )

    def begin(self) -> None:
        self.meter.check_caps(going_on=True)

    async def begin_request(self, saying: str = "") -> int:
        """Journal and count one try at a request, and return how many tokens it may write.

        `saying` is whatever it tells the model besides the prompt and the results of calls.
        """
        if self._has_asked:
            self.journal.write(RequestEntry(text=saying))
        else:
            text = f"{self.prompt}\n\n{saying}" if saying else self.prompt
            self.journal.write(RequestEntry(instructions=self.instructions, text=text))
        self._has_asked = True
        output_tokens = self.meter.begin_request()
        try:
            await self.cancel.guard(self.journal.flush(), Phase.MODEL)
        except BaseException:
            self.meter.not_sent()
            raise
        return output_tokens

    def hear(self, text: str, ending: Ending) -> None:
        """Note one reply of the model, and fail if nothing can be made of it."""
        self._cut_off = ending is Ending.CUT_OFF
        self.journal.write(ReplyEntry(text=well_formed(text)))
        if ending is Ending.FILTERED:
            raise provider_failure("content-filter", self.turn.agent.model)
        if ending is Ending.BROKEN_OFF:
            raise provider_failure("broken-off", self.turn.agent.model)

    def check_calls(self, requests: Sequence[Request]) -> None:
        """Refuse all the calls of one reply if the turn is going to fail for any of them."""
        try:
            if self._cut_off:  # The arguments may be half of what was meant.
                raise _out_of_tokens("in the middle of a tool call")
            self.meter.check_caps(going_on=True)
            self.toolbox.check_together(requests)
        except Failed as failed:
            self.toolbox.refuse(requests, failed)
            raise

    async def conclude(self, text: str) -> None:
        """Take a reply without calls as the answer."""
        self._text = _REASONING.sub("", well_formed(text))
        self.meter.check_caps(going_on=False)
        if not self._text.strip():
            if self._cut_off:
                raise _out_of_tokens("before the answer began")
            raise provider_failure("empty-reply", self.turn.agent.model)
        if self.turn.output_schema is not None:
            if self._cut_off:
                raise _out_of_tokens("before the JSON was complete")
            parsing = parse_output(self._text, self.turn.output_schema, self.turn.run_id)
            self._data = await self.cancel.guard(parsing, Phase.OUTPUT)
            self._text = json.dumps(self._data, ensure_ascii=False)

    def quote(self, error_text: str) -> str:
        return well_formed(self.secrets.redact(error_text))[:MAX_QUOTED_CHARACTERS]


def _check_schema_of(turn: Turn) -> None:
    try:
        if turn.output_schema is not None:
            check_output_schema(turn.output_schema)
    except BadInput as error:
        raise Failed(
            FailureClass.CONFIGURATION, Phase.SETUP, error.code, error.message, error.remedy
        ) from error


def _instructions_for(turn: Turn) -> str:
    # The embedded model is held to the schema token by token, and has little context to spare.
    if turn.output_schema is None or turn.agent.model.embedded:
        return turn.agent.instructions
    schema = json.dumps(turn.output_schema, ensure_ascii=False)
    form = f"Give your final answer as JSON alone, fitting this JSON Schema:\n{schema}"
    return f"{turn.agent.instructions}\n\n{form}".strip()


def _unforeseen(said: str) -> Failed:
    message = f"The runner met an error that it does not know: {said}"
    remedy = "Check the run's tool calls, and report the error if it recurs."
    return Failed(FailureClass.INFRASTRUCTURE, Phase.WORK, "runner-error", message, remedy)


def _out_of_tokens(when: str) -> Failed:
    message = f"The limit on output tokens was reached {when}."
    remedy = "Raise max_output_tokens under [limits]. A model's reasoning counts toward it."
    return Failed(FailureClass.EXECUTION, Phase.OUTPUT, "output-cut-off", message, remedy)
