"""The promises for a bad day. That nothing is lost on one is for all the other checks to show."""

import math

from tests.chaos.evidence import by

_REFUSALS_BEFORE_PASSING = 10


def a_daemon_without_its_ledger_stops(evidence):
    for loss in evidence.outside["ledger lost"]:
        later = (each for each in evidence.outside["gave up"] if each["place"] > loss["place"])
        told = {each["pid"] for each in later if "watchbill restore" in each["remedy"]}
        for pid in set(loss["daemons"]) - told:
            yield f"The ledger was {loss['how']}, and {pid} did not stop and name a saved copy."


def the_deny_rule_holds(evidence):
    for each in evidence.outside["effect"]:
        if each["job"] == "forbidden":
            yield f"The forbidden job ran, as {each['run_id']}."
    for row in evidence.ledger["runs"]:
        code = row["diagnostic"]["code"]
        if row["automation_id"] == "forbidden" and code not in ("denied-by-rule", "lease-expired"):
            yield f"The forbidden job ended as {code}, so the rule was not what stopped it."


def a_backlog_arrives_in_order(evidence):
    """From the end of an outage until the clock is next set back, which lets messages pass."""
    outside, deliveries = evidence.outside, by(evidence.ledger["deliveries"], "id")
    firsts = sorted(by(reversed(outside["webhook"]), "key").values(), key=lambda e: e["place"])
    for back in outside["receiver back"]:
        ends = (each["place"] for each in outside["clock set back"])
        end, newest = next((place for place in ends if place > back["place"]), math.inf), -1
        for each in firsts:
            if back["place"] < each["place"] < end:
                row = deliveries[each["key"].removeprefix("msg_")]
                if row["seq"] < newest and row["attempts"] <= _REFUSALS_BEFORE_PASSING:
                    yield f"The delivery {row['id']} arrived after a later one."
                newest = max(newest, row["seq"])


def every_backup_is_whole(evidence):
    for each in evidence.outside["backup"]:
        if each["fault"]:
            yield f"A backup is damaged: {each['fault']}"
        if each["lacks"]:
            yield f"A backup lacks {each['lacks']}."


def no_process_is_left(evidence):
    for what, whose in (("orphans", "a killed"), ("frozen with a shell", "a frozen")):
        for each in evidence.outside[what]:
            for command in each["left"]:
                yield f"This outlived the lease of {whose} daemon: {command}"


CHECKS = (
    a_daemon_without_its_ledger_stops,
    the_deny_rule_holds,
    a_backlog_arrives_in_order,
    every_backup_is_whole,
    no_process_is_left,
)
