"""Photograph every page, empty, full and in trouble, light and dark, wide and narrow.

python -m tests.web.screenshots FOLDER [PAGE...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.clock import TestClock
from tests.support.model_server import ModelServer
from tests.web import scene
from tests.web.serving import chromium, serving
from watchbill import Watchbill
from watchbill.base.home import Home
from watchbill.ledger import duty

LOOKS = [("light", 1280), ("dark", 1280), ("light", 390), ("dark", 390)]
TROUBLED = ("home", "automations", "health", "incidents", "deliveries")


def photograph(wb, paths, prefix, folder, wanted):
    with wb._ledger.write() as tx:
        token = duty.take(tx, wb._assembly.instance.config.latest().scheduler.duty_lease)
    with chromium() as browser:
        for scheme, width in LOOKS:
            with serving(wb) as (address, link):
                page = browser.new_page(viewport={"width": width, "height": 600})
                page.emulate_media(color_scheme=scheme)
                page.goto(link)
                for name, path in paths.items():
                    if not wanted or name in wanted:
                        page.goto(address + path)
                        file = folder / f"{prefix}-{name}-{scheme}-{width}.png"
                        page.screenshot(path=file, full_page=True)
                page.close()
    with wb._ledger.write() as tx:
        duty.release(tx, token)


def main(folder, *wanted):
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
