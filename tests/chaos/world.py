"""The model and the receiver. They outlive every daemon, and log what reaches them.

Each daemon has its own key, secret and address, all made from its process id, so that a request
shows who sent it. Both fail now and then, unless `calm` is set.
"""

import base64
import itertools
import random
import re
import time
from datetime import UTC, datetime

from standardwebhooks import Webhook

from tests.chaos.load import TOKENS_PER_REPLY
from tests.support.model_server import ModelServer, call, drop, fail, say
from tests.support.receiver import HANG_UP, Answer, Receiver


def credentials(pid, receiver_address):
    return {
        "LAB_KEY": f"lab-key-{pid}",
        "HOOK_SECRET": _secret(pid),
        "CHAT_URL": f"json://{receiver_address}/chat/{pid}",
    }


def _secret(pid):
    return "whsec_" + base64.b64encode(f"the secret of {pid}".encode()).decode()


class Model(ModelServer):
    def __init__(self, log, seed, calm):
        super().__init__()
        self._log, self._calm = log, calm
        self._dice = random.Random(f"model {seed}")
        self._serials = itertools.count(1)
        self.script(self._answer)

    def _answer(self, request):
        self.requests.clear()
        pid = int(request.headers["Authorization"].rpartition("-")[2])
        run_id = re.search(r"run=(\w+)", request.prompt)[1]
        serial = next(self._serials)
        luck = 1 if self._calm.is_set() else self._dice.random()
        is_first = not request.tool_results
        text = tokens = None
        if luck < 0.08:
            step = fail(503)
        elif luck < 0.12:
            step, is_first = drop(), False  # The same attempt asks again.
        elif luck < 0.3 and "Break" in request.prompt:
            step = fail(404)  # Which opens a circuit, for recovery to probe.
        elif request.tools and is_first:
            arguments = {"path": f"{run_id}.{serial}", "content": "Done."}
            step = call(("write_file", arguments), usage=TOKENS_PER_REPLY)
        else:
            text, tokens = f"Answer {serial}.", sum(TOKENS_PER_REPLY)
            step = say(text, usage=TOKENS_PER_REPLY)
        self._log.saw("prompt", pid=pid, run_id=run_id, first=is_first, text=text, tokens=tokens)
        with self._log.during("model call", pid=pid):
            time.sleep(self._dice.uniform(0.02, 0.12))
        return step


class Destination(Receiver):
    """It fails some first attempts at a webhook, and takes every later one."""

    def __init__(self, log, seed, calm):
        super().__init__()
        self._log, self._calm = log, calm
        self._dice = random.Random(f"receiver {seed}")
        self._seen = set()

    def _take(self, request):
        if len(request.body) < int(request.headers["content-length"]):
            return HANG_UP  # Its sender died between the headers and the body.
        if request.path.startswith("/chat/"):
            pid, answer = int(request.path.rpartition("/")[2]), Answer(200)
            self._log.saw("chat", pid=pid, text=request.json["message"])
        else:
            pid, answer = self._signer(request), self._take_webhook(request)
        with self._log.during("send", pid=pid):
            time.sleep(self._dice.uniform(0.01, 0.08))
        return answer

    def _take_webhook(self, request):
        key, data = request.headers["webhook-id"], request.json["data"]
        luck = 1 if self._calm.is_set() or key in self._seen else self._dice.random()
        self._seen.add(key)
        if luck < 0.08:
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
