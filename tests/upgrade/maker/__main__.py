import argparse
import os
import time
from pathlib import Path

from tests.upgrade import maker, place
from tests.upgrade.maker import keeping, release, story

HOMES = Path(place.__file__).with_name("homes")
ENVIRONMENT = {
    "PATH": os.defpath,
    "TZ": "UTC",
    "HOME": str(place.ROOT),
    "WATCHBILL_HOME": str(place.HOME),
    "PYTHONPATH": str(place.SITE),
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_COMMITTER_NAME": "Owner",
    "GIT_COMMITTER_EMAIL": "owner@example.com",
}
"""All that the release sees, since the ledger keeps the names of a daemon's variables."""

parser = argparse.ArgumentParser(description=maker.__doc__)
parser.add_argument("name", help="the release's version or commit")
folder = HOMES / parser.parse_args().name

os.environ.clear()
os.environ.update(ENVIRONMENT)
time.tzset()
with place.occupied() as (model, receiver):
    release.disguise()
    story.live(model, receiver)
    keeping.keep(folder)
print(f"Wrote {folder}")
