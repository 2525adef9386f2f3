"""python -m tests.chaos --kills 1000 --seed 1

A long campaign is made of parts, each with its own seed:

    python -m tests.chaos --kills 1000 --seed 2 --json > part-2.json
    python -m tests.chaos --sum part-*.json
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos import report, storage
from tests.chaos.campaign import Campaign
from tests.chaos.daemons import Stuck
from tests.chaos.forks import Forks
from tests.chaos.places import Site
from watchbill.base.interrupts import stopping_on_signals


def main():
    options = _parse()
    if options.sum:
        summary = report.total([json.loads(file.read_text()) for file in options.sum])
        report.show(summary, as_json=options.json)
        return int(any(summary["breaches"].values()))
    site = Site(options.mounting or Path(tempfile.mkdtemp(prefix="watchbill-chaos-")).resolve())
    site.disk.mkdir(exist_ok=True)
    if options.mounting:
        disk = storage.SmallDisk(site, megabytes=64 + options.kills // 4)
    elif storage.can_mount(site):
        again = [sys.executable, "-m", __package__, *sys.argv[1:], "--mounting", site.folder]
        os.execvp(storage.PRIVATE_NAMESPACE[0], [*storage.PRIVATE_NAMESPACE, *again])
    else:
        disk = storage.SizeLimit(site)

    passed = False
    try:
        summary = _conduct(site, disk, options)
        finished = summary["faults"]["kills"] >= options.kills
        passed = finished and not any(summary["breaches"].values())
        report.show(summary, as_json=options.json)
    except Stuck as error:
        print(f"The campaign could not go on. {error}", file=sys.stderr)
    finally:
        disk.put_away()
        if passed and not options.keep:
            shutil.rmtree(site.folder)
        else:
            print(f"The ledger and the outside log are in {site.folder}", file=sys.stderr)
    return 0 if passed else 1


def _conduct(site, disk, options):
    began = time.monotonic()
    with (
        Forks() as forks,
        Campaign(site, forks, disk, options.seed) as campaign,
    ):

        def progress():
            seconds = time.monotonic() - began
            print(f"{campaign.counts['kills']} kills in {seconds:.0f} s", file=sys.stderr)

        with stopping_on_signals(campaign.cut_short, pass_on=False):
            campaign.run(options.kills, progress)
        evidence = campaign.settle()
    return {
        "seeds": [options.seed],
        "seconds": round(time.monotonic() - began),
        "cpu_seconds": round(sum(os.times()[:4])),
        "full_disk": [disk.description],
        **report.summarise(campaign.counts, evidence),
    }


def _parse():
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos",
        description="Crash the daemon, and check its ledger against what really happened.",
    )
    parser.add_argument("--kills", type=int, default=1000, help="at least this many (1000)")
    parser.add_argument("--seed", type=int, default=1, help="for the faults and their timing (1)")
    parser.add_argument("--keep", action="store_true", help="keep the files, even after a pass")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--sum", nargs="+", type=Path, metavar="FILE", help="only add up those JSON reports"
    )
    parser.add_argument("--mounting", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.kills < 1:
        parser.error("--kills must be at least 1")
    if sys.platform != "linux":
        parser.error("the campaign needs Linux")
    return options


if __name__ == "__main__":
    sys.exit(main())
