"""The model and the receiver. They outlive every daemon, and log what reaches them.

Each daemon has its own key, secret and address, all made from its process id, so that a request
shows who sent it. Both fail now and then, unless `calm` is set.
"""

import base64
import itertools
import json
import random
import re
import shlex
import time
from datetime import UTC, datetime

from standardwebhooks import Webhook

from tests.chaos.load import TOKENS_PER_REPLY
from tests.support.model_server import ModelServer, call, drop, fail, say
from tests.support.receiver import HANG_UP, Answer, Receiver

ENDLESS = "sleep 86400"


def credentials(pid, receiver_address):
    return {
        "LAB_KEY": f"lab-key-{pid}",
        "HOOK_SECRET": _secret(pid),
        "CHAT_URL": f"json://{receiver_address}/chat/{pid}",
    }


def _secret(pid):
    return "whsec_" + base64.b64encode(f"the secret of {pid}".encode()).decode()


class Model(ModelServer):
    """Every call that it asks for has a serial number in its arguments."""

    def __init__(self, log, seed, calm, site, receiver_address):
        super().__init__()
        self._log, self._calm = log, calm
        self._pipe, self._receiver = shlex.quote(str(site.pipe)), receiver_address
        self._dice = random.Random(f"model {seed}")
        self._serials = itertools.count(1)
        self.script(self._answer)

    def _answer(self, request):
        self.requests.clear()
        pid = int(request.headers["Authorization"].rpartition("-")[2])
        run_id = re.search(r"run=(\w+)", request.prompt)[1]
        serial, results = next(self._serials), request.tool_results
        is_coding = "shell" in request.tools
        luck = 1 if self._calm.is_set() or is_coding else self._dice.random()
        is_first = not results
        text = tokens = None
        if is_coding and len(results) == 1:
            self._log.saw("written", run_id=run_id, result=results[0])
        if luck < 0.08:
            step = fail(503)
        elif luck < 0.12:
            step, is_first = drop(), False  # The same attempt asks again.
        elif luck < 0.3 and "Break" in request.prompt:
            step = fail(404)  # Which opens a circuit, for recovery to probe.
        elif calls := self._next_calls(request, pid, run_id, serial):
            self._log.saw("asked", run_id=run_id, serial=serial, calls=calls)
            step = call(*calls, usage=TOKENS_PER_REPLY)
        else:
            text, tokens = f"Answer {serial}.", sum(TOKENS_PER_REPLY)
            step = say(text, usage=TOKENS_PER_REPLY)
        self._log.saw("prompt", pid=pid, run_id=run_id, first=is_first, text=text, tokens=tokens)
        with self._log.during("model call", pid=pid):
            time.sleep(self._dice.uniform(0.01, 0.06))
        return step

    def _next_calls(self, request, pid, run_id, serial):
        turn, known = len(request.tool_results), {"pid": pid, "run_id": run_id, "serial": serial}
        if "fetch_url" in request.tools and turn < 2:
            return [("fetch_url", {"url": f"http://{self._receiver}/page/{pid}/{run_id}/{serial}"})]
        if "write_file" in request.tools and turn == 0:
            name = f"{run_id}.txt" if "shell" in request.tools else f"{run_id}.{serial}"
            return [("write_file", {"path": name, "content": "Done."})]
        if "Build it" in request.prompt and turn == 1:
            return [("shell", {"command": f"{self._telling('shell', **known)}; {ENDLESS}"})]
        if "Fix it" in request.prompt and turn == 1:
            return [("shell", {"command": self._held(**known, number=n)}) for n in (1, 2)]
        return []

    def _held(self, **known):
        """It is made in the owner's checkout, and says whether the run's file is there yet."""
        said = [self._telling("held call", **known, landed=each) for each in (True, False)]
        return f"if [ -e {known['run_id']}.txt ]; then {said[0]}; else {said[1]}; fi; sleep 0.05"

    def _telling(self, what, **details):
        return f"echo {shlex.quote(json.dumps({'what': what, **details}))} > {self._pipe}"


class Destination(Receiver):
    """It fails some first attempts at a webhook, and takes every later one unless it `is_down`."""

    def __init__(self, log, seed, calm):
        super().__init__()
        self.is_down = False
        self._log, self._calm = log, calm
        self._dice = random.Random(f"receiver {seed}")
        self._seen = set()

    def _take(self, request):
        if len(request.body) < int(request.headers.get("content-length", 0)):
            return HANG_UP  # Its sender died between the headers and the body.
        kind, *parts = request.path.split("/")[1:]
        if kind == "page":
            pid, answer = int(parts[0]), Answer(200, {"Content-Type": "text/plain"}, b"A page.")
            self._log.saw("fetch", pid=pid, run_id=parts[1], serial=int(parts[2]))
        elif kind == "chat":
            pid, answer = int(parts[0]), Answer(200)
            self._log.saw("chat", pid=pid, text=request.json["message"])
        elif request.body:
            pid, answer = self._signer(request), self._take_webhook(request)
        else:
            return HANG_UP  # Its sender died within the headers.
        with self._log.during("tool call" if kind == "page" else "send", pid=pid):
            time.sleep(0 if self._calm.is_set() else self._dice.uniform(0.01, 0.06))
        return answer

    def _take_webhook(self, request):
        key, data = request.headers["webhook-id"], request.json["data"]
        luck = 1 if self._calm.is_set() or key in self._seen else self._dice.random()
        self._seen.add(key)
        if luck < 0.08 or self.is_down:
            return Answer(503)
        self._log.saw("webhook", key=key, run_id=data["run_id"], text=data["text"][:200])
        return HANG_UP if luck < 0.12 else Answer(200)

    def _signer(self, request):
        headers = request.headers
        sent_at = datetime.fromtimestamp(int(headers["webhook-timestamp"]), UTC)
        for pid in self._log.serving.copy():
            signature = Webhook(_secret(pid)).sign(headers["webhook-id"], sent_at, request.body)
            if signature == headers["webhook-signature"]:
                return pid
        return None
