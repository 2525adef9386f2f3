"""Photograph every page, empty, full and in trouble, light and dark, wide and narrow.

python -m tests.web.screenshots FOLDER [work] [PAGE...]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.automations import message
from tests.support.clock import TestClock
from tests.support.model_server import ModelServer, call, hold
from tests.web import scene
from tests.web.serving import Server, chromium
from tests.web.work import Shop
from watchbill import Watchbill
from watchbill.automations.operations import triggers
from watchbill.automations.states import Mode
from watchbill.base.home import Home
from watchbill.ledger import duty

LOOKS = [("light", 1280), ("dark", 1280), ("light", 390), ("dark", 390)]
TROUBLED = ("home", "automations", "health", "incidents", "deliveries")


def photograph(wb, paths, prefix, folder, wanted):
    with wb._ledger.write() as tx:
        token = duty.take(tx, wb._assembly.instance.config.latest().scheduler.duty_lease)
    with chromium() as browser, Server() as server:
        for scheme, width in LOOKS:
            server.show(wb)
            page = browser.new_page(viewport={"width": width, "height": 600}, color_scheme=scheme)
            page.set_default_timeout(0)
            page.goto(server.link())
            for name, path in paths.items():
                if not wanted or name in wanted:
                    page.goto(server.address + path)
                    file = folder / f"{prefix}-{name}-{scheme}-{width}.png"
                    page.screenshot(path=file, full_page=True)
            page.close()
    with wb._ledger.write() as tx:
        duty.release(tx, token)


def photograph_work(folder, wanted):
    """Work to review, and runs that are under way, wait, or were only practice."""
    clock = TestClock("2027-03-02T07:12:00Z")
    with TemporaryDirectory() as scratch, ModelServer() as model, ThreadPoolExecutor() as pool:
        home, repository = Home(Path(scratch, "home")), Path(scratch, "billing")
        repository.mkdir()
        with Watchbill(home.path, clock=clock) as wb:
            shop = Shop(wb, model, repository)
            home.config_file.write_text(shop.settings)
            runs = {"review": shop.fix(), "unverified": shop.cheat()}
            runs |= {"600-files": shop.touch_600_files(), "in-place": shop.run(isolate=None)}
            paths = {name: f"/review/{run.run_id}" for name, run in runs.items()}
            paths |= {"journal": f"/runs/{runs['review'].run_id}", "decisions": "/proposals"}
            paths["preview"] = f"/runs/{wb.run(shop.job(), preview=True).run_id}"
            paths["runbook-review"] = f"/review/{shop.finish_a_runbook()}"
            paths["one-file"] = f"{paths['review']}/files/1"
            paths["failed"] = f"/runs/{runs['unverified'].run_id}"
            paths["a-proposal"] = f"/proposals/{scene.propose(wb, repository).id}"

            wb.apply(message("queued"))
            skipped = triggers.run_now(wb._engine, "queued", Mode.PRODUCTION, None)
            paths["skipped"] = f"/runs/{skipped.run_id}"
            wb.halt()
            wb.unhalt()
            queued = triggers.run_now(wb._engine, "queued", Mode.PRODUCTION, None)
            tidy = call(("shell", {"command": "rm -rf scratch/* || echo none"}), usage=(98_000, 80))
            asked = len(model.requests)
            pool.submit(shop.run, tidy, hold(), id="clean-up", tools=["shell"], isolate=None)
            model.wait_for_requests(asked + 2, timeout=120)
            paths["live"] = f"/runs/{wb.history('clean-up')[0].run_id}"
            paths |= {"waiting": f"/runs/{queued.run_id}", "live-runs": "/runs"}
            try:
                photograph(wb, paths, "work", folder, wanted)
            finally:
                model.release()
                pool.shutdown()


def main(folder, *wanted):
    if not wanted or wanted[0] == "work":
        photograph_work(Path(folder), wanted[1:])
    if wanted[:1] == ("work",):
        return
    lists = {path[1:] or "home": path for path in scene.LISTS}
    clock = TestClock("2027-03-01T01:45:00Z")
    with TemporaryDirectory() as scratch, ModelServer() as model:
        home = Home(Path(scratch, "home"))
        with Watchbill(home.path, clock=clock) as wb:
            photograph(wb, lists, "empty", Path(folder), wanted)
            configure = home.config_file.write_text
            paths = scene.fill(wb, home, configure, clock, model, Path(scratch), hours=54)
            photograph(wb, lists | paths, "full", Path(folder), wanted)
            paths = scene.make_trouble(wb, home, Path(scratch))
            paths |= {name: lists[name] for name in TROUBLED}
            photograph(wb, paths, "troubled", Path(folder), wanted)


if __name__ == "__main__":
    main(*sys.argv[1:])
