"""What goes wrong round a daemon: with its ledger, its configuration, its receiver, its backups."""

import shutil
import sqlite3
import time
from contextlib import closing

from tests.chaos import daemon, storage

_LONGEST_BACKOFF_SECONDS = 300


def lose_ledger(campaign):
    """Delete it or replace it under both daemons, and put back the last copy that they saved."""
    site, daemons = campaign.site, campaign.daemons
    how, other = campaign.dice.choice(["deleted", "replaced"]), site.disk / "other.db"
    daemons.holder(with_standby=True)
    campaign.let_it_work()
    campaign.log.saw("ledger lost", how=how, daemons=daemons.living)
    if how == "deleted":
        site.ledger.unlink()
    else:
        shutil.copy(site.first_ledger, other).replace(site.ledger)
    for pid in daemons.living.copy():
        if (code := daemons.await_exit(pid)) != daemon.LEDGER_LOST:
            campaign.log.saw("error", pid=pid, text=f"It lost its ledger, and exited with {code}.")
    *older, last = sorted(site.home.glob("ledger-rescued-*.db"), key=lambda f: f.stat().st_mtime_ns)
    for file in (*older, *site.home.glob("ledger.db*")):
        file.unlink()
    last.replace(site.ledger)
    campaign.outwait_leases()
    campaign.counts[f"ledgers {how}"] += 1


def lose_configuration(campaign):
    """While the file is empty or gone, the forbidden job is asked for, before and after a kill."""
    file, how = campaign.site.config, campaign.dice.choice(["emptied", "deleted"])
    settings = file.read_text()
    campaign.daemons.holder(with_standby=True)
    if how == "emptied":
        file.write_text("")
    else:
        file.unlink()
    campaign.daemons.insist("run", job="forbidden")
    campaign.kill()
    campaign.daemons.insist("run", job="forbidden")
    file.write_text(settings)
    campaign.counts[f"configurations {how}"] += 1


def lose_receiver(campaign):
    """The webhook refuses everything, for up to a day and a half and through six kills."""
    campaign.receiver.is_down = True
    for _ in range(6):
        campaign.kill()
        campaign.clock.jump(campaign.dice.choice([60, 3600, 6 * 3600]))
    campaign.log.saw("receiver back")
    campaign.receiver.is_down = False
    campaign.clock.jump(_LONGEST_BACKOFF_SECONDS)
    campaign.counts["outages of the receiver"] += 1


def kill_backup(campaign):
    """Make a backup, and kill the one that is to replace it, twice."""
    log, daemons = campaign.log, campaign.daemons
    log.catch_up()
    accepted = [event["run_id"] for event in log.events if event["what"] == "event accepted"]
    began = time.monotonic()
    daemons.insist("back_up")
    seconds = time.monotonic() - began

    def at_any_point():
        pid, _ = daemons.ask("back_up", lambda event: event["what"] == "backing up")
        campaign.pause(seconds)
        return pid

    for aim in (lambda: daemons.aim("backup", campaign.clock), at_any_point):
        campaign.strike(aim())
        log.saw("backup", **_look_at_backup(campaign.site.backup, accepted))


FAULTS = (lose_ledger, lose_configuration, lose_receiver, kill_backup)


def _look_at_backup(file, accepted):
    try:
        with closing(storage.open_existing(file)) as backup:
            ((integrity,),) = backup.execute("PRAGMA integrity_check(1)")
            held = "SELECT name FROM sqlar UNION SELECT run_id FROM run_events"
            kept = {name for (name,) in backup.execute(held)}
    except sqlite3.Error as error:
        return {"fault": str(error), "lacks": []}
    lacks = [each for each in ("config.toml", *accepted) if each not in kept]
    return {"fault": None if integrity == "ok" else integrity, "lacks": lacks[:10]}
