"""CPU time of each page on a small ledger and on one 100 times its size, and ticks under load.

    python -m benchmarks.web [--automations 10000] [--keep FOLDER]

Each automation has 100 runs, one every four hours, and each run its result, delivery, message and
audit entry. One automation in twenty has an incident. The newest quarter of the messages is unread.
"""

import argparse
import asyncio
import json
import signal
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from benchmarks.large_ledger import build_ledger
from watchbill import Watchbill
from watchbill.app import console
from watchbill.base.clock import Clock
from watchbill.base.home import Home
from watchbill.web import site
from watchbill.web.credentials import Credentials, Role

PAGES = """/ /proposals /inbox /inbox?unread=true /automations /automations?q=job-0007
/automations?state=paused /automations/job-00001 /runs /runs?unsuccessful=true
/runs?automation=job-00001 /runs?after={run} /runs/{run} /incidents /runbooks /briefs /guidance
/preferences /goals /health /deliveries /recovery /audit /metrics /healthz /api/v1/automations
/api/v1/runs /api/v1/timeline /api/v1/budgets /search?q=job /search?q=nowhere
/runs?last_day=true&unsuccessful=true""".split()  # noqa: SIM905
REPEATS = 11
TICK_SECONDS = 20


class Unhurried(Clock):
    """To the rate limit, a second has always passed."""

    seconds = 0.0

    def monotonic(self):
        self.seconds += 1
        return self.seconds


def bearer(watchbill):
    token = Credentials.current(watchbill._assembly.instance).token(Role.OWNER)
    return {"authorization": f"Bearer {token}"}


async def time_pages(homes):
    """The sizes take turns, so that other load on the machine falls on both alike."""
    with ExitStack() as stack:
        clients = []
        for home in homes:
            watchbill = stack.enter_context(Watchbill(home, clock=Unhurried()))
            transport = httpx2.ASGITransport(site.build(watchbill._assembly))
            client = httpx2.AsyncClient(
                transport=transport, base_url="http://127.0.0.1", headers=bearer(watchbill)
            )
            clients.append((client, watchbill.history("job-00001", limit=50)[-1].run_id))
        print(f"{'median, ms':<32}{'small':>8}{'large':>8}{'ratio':>8}")
        for page in PAGES:
            times = [[], []]
            for _ in range(REPEATS):
                for taken, (client, run) in zip(times, clients, strict=True):
                    began = time.process_time()
                    (await client.get(page.format(run=run))).raise_for_status()
                    taken.append(1000 * (time.process_time() - began))
            small, large = map(statistics.median, times)
            print(f"{page:<32}{small:>8.1f}{large:>8.1f}{large / small:>8.2f}", flush=True)


def time_ticks(home):
    """How late a run that is due each second starts, with the console idle and then saturated."""
    budget = {"runs": 10**6, "per": "1d"}
    slow_text = "- *a* [b](https://example.org) `c`\n" * 2800
    with Watchbill(home) as watchbill:
        watchbill.apply(
            {"id": "tick", "message": ".", "schedule": {"every": "1s"}, "budget": budget}
        )
        slow = watchbill.run({"id": "slow", "message": slow_text, "budget": budget})
        serve = [sys.executable, "-m", "watchbill", "serve", "--port", "0"]
        daemon = subprocess.Popen(serve, env={"WATCHBILL_HOME": home}, stderr=subprocess.DEVNULL)
        try:
            while not (found := console.standings(Home(home))):
                time.sleep(0.1)
            options = {"base_url": found[0].address, "headers": bearer(watchbill), "timeout": 120}
            with httpx2.Client(**options, trust_env=False) as client:
                client.get("/healthz").raise_for_status()
                for askers in (0, 8):
                    _report_ticks(watchbill, client, f"/runs/{slow.run_id}", askers)
        finally:
            daemon.send_signal(signal.SIGTERM)
            daemon.wait()


def _report_ticks(watchbill, client, slow_page, askers):
    start, requests = datetime.now(UTC), []

    def keep_asking():
        while (datetime.now(UTC) - start).total_seconds() < TICK_SECONDS:
            requests.append(client.get(slow_page).raise_for_status().elapsed.total_seconds())

    threads = [threading.Thread(target=keep_asking) for _ in range(askers)]
    for thread in threads:
        thread.start()
    time.sleep(TICK_SECONDS)
    runs = [r for r in watchbill.history("tick", limit=100) if r.started_at]
    late = [(r.started_at - r.scheduled_at).total_seconds() for r in runs if r.scheduled_at > start]
    for thread in threads:
        thread.join()
    figures = {
        "clients": askers,
        "median_request_s": round(statistics.median(requests or [0]), 2),
        "runs": len(late),
        "median_late_ms": round(1000 * statistics.median(late), 1),
        "worst_late_ms": round(1000 * max(late), 1),
    }
    print(json.dumps(figures), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--automations", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="build the ledgers here, or reuse them")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        sizes = (options.automations // 100, options.automations)
        for size in sizes:
            if not (folder / str(size)).exists():
                build_ledger(folder / str(size), size)
        asyncio.run(time_pages([folder / str(size) for size in sizes]))
        time_ticks(Path(scratch, "ticks"))


if __name__ == "__main__":
    main()
