"""What a turn has said, used and done so far, and the rules on a reply that all runners share.

Everything is noted as it happens, so that a failure or a cancel at any point leaves a true reply.
"""

import json
from collections.abc import Awaitable, Callable, Sequence
from enum import Enum, auto

from pydantic import JsonValue

from watchbill.agents import answers, caps
from watchbill.agents.context_window import ContextWindow, tokens_in
from watchbill.agents.journal import Journal, Outcome, ReplyEntry, RequestEntry
from watchbill.agents.providers import markers, ollama
from watchbill.agents.providers.meter import Meter
from watchbill.agents.providers.prices import context_tokens
from watchbill.agents.providers.provider_failures import provider_failure
from watchbill.agents.schemas.output_schema import check_output_schema, parse_output
from watchbill.agents.tools import REMEMBER
from watchbill.agents.tools.tool import well_formed
from watchbill.agents.tools.toolbox import Request, Toolbox
from watchbill.agents.turn import Reply, Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets

MAX_QUOTED_CHARACTERS = 2000

_NOTE_TAKING = {REMEMBER, "todo_write"}
"""These always work, and learn nothing, so they do not make up for calls that failed."""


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
        self.prompt = self._as_text(well_formed(turn.prompt))
        self.window = ContextWindow(context_tokens(turn.agent.model), journal)
        self._seconds = cancel.seconds_left()
        self._warned_of: dict[str, Failed] = {}
        self._cap_met: Failed | None = None
        self._warning = ""
        self._aside = ""
        self._cautions: list[str] = []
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
        if self.window.has_cut:
            self._cautions.append(
                "A tool's result was too long for the model, which saw only part."
            )
        usage = self.meter.usage
        return Reply(
            text=self._text or self._aside,
            aside=self._aside if self._text else "",
            cautions=tuple(self._cautions),
            data=self._data,
            cut_off=self._cut_off,
            prompt_sent=usage.requests > 0,
            usage=usage,
            reported=self.meter.reported,
            tool_calls=tuple(self.toolbox.calls),
            failure=failure,
        )

    def begin(self) -> None:
        self.window.add(self.instructions + self.prompt)
        self.meter.check_caps(going_on=True)

    async def begin_request(self) -> int:
        """Journal and count one try at a request, and return how many tokens it may write."""
        if self._has_asked:
            self.journal.write(RequestEntry(text=self._warning))
        else:
            self.journal.write(RequestEntry(instructions=self.instructions, text=self.prompt))
        self._warning = ""
        self._has_asked = True
        output_tokens = self.window.room_for_reply(self.meter.begin_request())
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
        self.meter.estimate(self.window.tokens, tokens_in(text))
        self.window.measured(self.meter.last.input_tokens or 0)
        self.window.add(text)

    async def require_whole_prompt(self, sent: int) -> None:
        """After a reply to about so many tokens. Other servers refuse what they cannot take."""
        model, window = self.turn.agent.model, self.window
        if model.provider != "ollama":
            return
        if window.size is None:
            window.size = await self.cancel.guard(ollama.context_in_use(model), Phase.MODEL)
        sent = max(sent, self.meter.last.input_tokens or 0)
        if window.size and sent >= window.size:
            raise ollama.prompt_was_cut(model, sent, window.size)

    def check_calls(self, requests: Sequence[Request], said: str) -> dict[int, str]:
        """What the model is told of each call that must not be made, by its place in the reply.

        `said` is the text beside the calls. Raises `Failed` if the turn cannot go on at all.
        """
        self._aside = answers.without_reasoning(well_formed(said)).strip()
        self.window.add("".join(request.arguments for request in requests))
        try:
            self._require_able_to_go_on(requests)
        except Failed as failed:
            self.toolbox.refuse(requests, failed)
            raise
        gauges = self._gauges(len(requests))
        if met := next((gauge for gauge in gauges if gauge.is_met), None):
            self._cap_met = met.failure
            told = self.toolbox.refuse(
                requests, f"This run is out of its {met.what}. {caps.WRAP_UP}"
            )
            return dict.fromkeys(range(len(requests)), told)
        return {
            place: self.toolbox.refuse([requests[place]], why)
            for place, why in self.toolbox.objections(requests).items()
        }

    def take_results(self, results: list[str]) -> str:
        """Note the results of one reply's calls. Returns words to put after the last, if any."""
        self.window.add_results(results, self._as_text)
        for gauge in self._gauges(0):
            if gauge.is_near and gauge.what not in self._warned_of and not self._cap_met:
                self._warned_of[gauge.what] = gauge.failure
                self._warning = gauge.warning
        return f"\n\n{self._warning}" if self._warning else ""

    async def conclude(self, text: str) -> None:
        """Take a reply without calls as the answer, unless it shows that the job was not done."""
        answer = answers.without_reasoning(well_formed(text))
        self._text = answer if answer.strip() else ""
        self.meter.check_caps(going_on=False)
        if self._cap_met:
            raise self._cap_met
        if self._cut_off:
            raise _out_of_tokens("before the answer was complete")
        if not self._text:
            self._text, self._aside = self._aside, ""
        self._judge_words()
        self._judge_calls()
        if self.turn.output_schema is not None:
            parsing = parse_output(self._text, self.turn.output_schema, self.turn.run_id)
            self._data = await self.cancel.guard(parsing, Phase.OUTPUT)
            self._text, self._aside = json.dumps(self._data, ensure_ascii=False), ""

    def _require_able_to_go_on(self, requests: Sequence[Request]) -> None:
        self.meter.check_caps(going_on=True)
        if self._cap_met:
            raise self._cap_met
        if self._cut_off:  # The arguments may be half of what was meant.
            raise _out_of_tokens("in the middle of a tool call")
        if not (self.turn.tools or self.turn.max_tool_calls):  # It was promised as one request.
            raise unlisted(requests[0].wire_name)

    def _gauges(self, more_calls: int) -> list[caps.Gauge]:
        calls = self.turn.earlier_calls + len(self.toolbox.calls) + more_calls
        gauges = [caps.of_calls(calls, self.turn.max_tool_calls), *self.meter.gauges()]
        if self._seconds and (left := self.cancel.seconds_left()) is not None:
            gauges.append(caps.of_time(self._seconds, left))
        return gauges

    def _as_text(self, text: str) -> str:
        reads_markers = self.turn.agent.model.provider in ("local", "ollama")
        return markers.as_text(text) if reads_markers else text

    def _judge_words(self) -> None:
        reason = answers.reason_for_block(self._text)
        if not reason and self.turn.may_block_in_json:
            reason = answers.reason_for_block_in_json(self._text)
        if reason:
            for cap in self._warned_of.values():  # The warning asked for this answer.
                raise cap
            message = f"The agent could not do the job: {self.quote(reason)}"
            raise _no_answer("blocked", message, "Give it what it lacked, or change the prompt.")
        if self.turn.output_schema is None and answers.is_call_as_text(
            self._text, self.toolbox.offered
        ):
            message = "The model wrote a tool call as text, so the call was not made."
            remedy = (
                "Turn on the server's tool support, with the chat template and tool parser of this"
                " model, or use another model. Check that tools lists what the job needs."
            )
            raise _no_answer("tool-call-as-text", message, remedy)

    def _judge_calls(self) -> None:
        calls, outcomes = self.toolbox.calls, self.toolbox.outcomes
        # Work without tools has its prompt to rest on, whatever stray call was refused.
        bad = (Outcome.ERROR, Outcome.REFUSED) if self.turn.tools else (Outcome.ERROR,)
        failed = [calls[place] for place, end in outcomes.items() if end in bad]
        good = (Outcome.RETURNED, Outcome.HELD)
        worked = [calls[place] for place, end in outcomes.items() if end in good]
        if any(call.tool not in _NOTE_TAKING for call in failed):
            worked = [call for call in worked if call.tool not in _NOTE_TAKING]
        if failed and not worked:
            last = f"{failed[-1].tool}: {self.quote(failed[-1].result)[:500]}"
            message = f"Every tool call failed, so the answer rests on nothing. The last was {last}"
            remedy = "Read the calls with `watchbill result RUN`, and fix what they met."
            raise Failed(FailureClass.EXECUTION, Phase.TOOL, "tools-failed", message, remedy)
        if calls and not worked:
            self._cautions.append(f"No call was made. The agent was refused {calls[0].tool}.")
        if self._text:
            return
        if self.turn.output_schema is not None or not any(call.changing for call in worked):
            raise provider_failure("empty-reply", self.turn.agent.model)
        self._cautions.append("The agent did its work and ended without a report.")

    def quote(self, error_text: str) -> str:
        return well_formed(self.secrets.redact(error_text))[:MAX_QUOTED_CHARACTERS]


def _check_schema_of(turn: Turn) -> None:
    try:
        if turn.output_schema is not None:
            check_output_schema(turn.output_schema)
    except BadInput as error:
        raise Failed.of(error, FailureClass.CONFIGURATION, Phase.SETUP) from error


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


def unlisted(name: str) -> Failed:
    message = f"The model called {well_formed(name[:100])!r}, which is not listed."
    remedy = "Reword the prompt, or use another model."
    return Failed(FailureClass.EXECUTION, Phase.TOOL, "unlisted-tool", message, remedy)


def _no_answer(code: str, message: str, remedy: str) -> Failed:
    return Failed(FailureClass.EXECUTION, Phase.OUTPUT, code, message, remedy)


def _out_of_tokens(when: str) -> Failed:
    message = f"The limit on output tokens was reached {when}."
    remedy = "Raise max_output_tokens under [limits]. A model's reasoning counts toward it."
    return Failed(FailureClass.EXECUTION, Phase.OUTPUT, "output-cut-off", message, remedy)
