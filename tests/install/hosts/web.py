"""DeepSeek Harness's web profile, driven through the requests that its own page sends."""

import itertools
import re
import signal

import httpx2

from tests.support.commands import PATIENCE, wait_until


class Web:
    def __init__(self, seat, log):
        self._seat = seat
        self._numbers = itertools.count()
        self._process = seat.start("--profile", "web", "--no-open", "--port", "0", log=log)
        self._log = log

    def __enter__(self):
        try:
            address = wait_until(
                lambda: re.search(r"http://\S+token=\S+", self.log), lambda: self.log
            )
            origin = address[0].partition("/?")[0]
            self._client = httpx2.Client(base_url=origin, timeout=PATIENCE, trust_env=False)
            self._client.get(address[0])
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *exception):
        self._client.close()
        self._process.send_signal(signal.SIGTERM)
        self._process.wait(PATIENCE)

    @property
    def log(self):
        return self._log.read_text()

    def request(self, method, **request):
        body = {"type": "client-request", "rpcId": str(next(self._numbers)), "method": method}
        body["payload"] = {"args": {"request": request} if request else {"_request": {}}}
        result = self._client.post(f"/api/{method}", json=body).raise_for_status().json()["result"]
        assert result["ok"], result
        return result["value"]

    def open(self, folder, preset):
        return self.request("session/create", cwd=str(folder), agentPreset=preset)["sessionId"]

    def type(self, session, text, *steps, helper=()):
        """Send a message, wait for the end of the turn, and give all that the model was shown."""
        self._seat.script(steps, helper)
        content = [{"type": "text", "text": text}]
        message = {"requestId": f"typed-{next(self._numbers)}", "mode": "queue", "content": content}
        self.request("session/prompt", sessionId=session, **message)
        wait_until(lambda: self._seat.requests and not self._is_running(session), lambda: self.log)
        return self._seat.shown

    def _is_running(self, session):
        listed = self.request("session/list")["items"]
        return next(each["running"] for each in listed if each["sessionId"] == session)
