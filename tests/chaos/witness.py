"""The outside log: what really happened, kept where no crash or full disk can reach it.

Every process writes its events to one pipe, each in a single write, so they have one order and an
event that was written survives its writer.
"""

import json
import os
import threading
import time
import traceback
from collections import Counter, defaultdict
from contextlib import contextmanager

from tests.support.commands import PATIENCE


class Witness:
    def __init__(self, site):
        self._pipe = os.open(site.pipe, os.O_WRONLY)

    def saw(self, what, **details):
        line = json.dumps({"what": what, "pid": os.getpid(), **details}, default=str)
        os.write(self._pipe, f"{line}\n".encode())

    def saw_error(self, error):
        self.saw("error", text="".join(traceback.format_exception(error))[-3000:])

    @contextmanager
    def during(self, activity, **details):
        self.saw("began", activity=activity, **details)
        try:
            yield
        finally:
            self.saw("ended", activity=activity, **details)


class OutsideLog(Witness):
    """The reading end, in the campaign's own process."""

    def __init__(self, site):
        os.mkfifo(site.pipe)
        self.events = []
        self.serving = set()
        """The daemons that have got through their first tick."""
        self.on_duty = []
        """Those that believe they are, the latest last. One that was frozen may be wrong."""
        self._under_way = defaultdict(Counter)
        self._news = threading.Condition()
        self._marks_read = threading.Semaphore(0)
        lines = os.fdopen(os.open(site.pipe, os.O_RDWR))
        super().__init__(site)
        self._reader = threading.Thread(target=self._read, args=[lines, site.log], daemon=True)
        self._reader.start()

    def catch_up(self):
        """Wait until all that was written before now has been read."""
        self.saw("mark")
        assert self._marks_read.acquire(timeout=PATIENCE)

    def wait_for_length(self, length, seconds):
        with self._news:
            return self._news.wait_for(lambda: len(self.events) >= length, seconds)

    def follow(self, place):
        """Each event from that place on, as it comes, until patience runs out."""
        deadline = time.monotonic() + PATIENCE
        while (left := deadline - time.monotonic()) > 0 and self.wait_for_length(place + 1, left):
            yield self.events[place]
            place += 1

    def activities(self, pid):
        return set(dict(self._under_way.get(pid, ())))

    def close(self):
        self.saw("closed")
        self._reader.join()
        os.close(self._pipe)

    def _read(self, lines, path):
        with lines, path.open("w", buffering=1) as copy:
            for line in lines:
                event = json.loads(line)
                what, pid = event["what"], event["pid"]
                if what == "closed":
                    return
                if what == "mark":
                    self._marks_read.release()
                elif what == "began":
                    self._under_way[pid] += Counter([event["activity"]])
                elif what == "ended":
                    self._under_way[pid] -= Counter([event["activity"]])
                else:
                    self._note(event)
                    copy.write(line)
                    with self._news:
                        self.events.append(event)
                        self._news.notify_all()

    def _note(self, event):
        what, pid = event["what"], event["pid"]
        if what in ("serving", "gone"):
            others = [each for each in self.on_duty if each != pid]
            self.on_duty = [*others, pid] if event.get("on_duty") else others
        if what == "serving":
            self.serving.add(pid)
        elif what == "gone":  # Its id will be used again.
            self.serving.discard(pid)
            self._under_way.pop(pid, None)
