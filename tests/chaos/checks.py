"""The promises on runs. Each check yields one sentence for each breach that the evidence shows."""

from collections import Counter

from tests.chaos.clock import START
from tests.chaos.evidence import SECOND, by, distinct, grouped, moment
from tests.chaos.load import AUTOMATIONS, BUDGETS, RECOVERY, RECOVERY_SECONDS

RECOVERY_STEPS = 7


def every_slot_is_accounted_for(evidence):
    ledger = evidence.ledger
    by_automation = grouped(ledger["occurrences"], "automation_id")
    intervals = {id: seconds for id, (seconds, _) in AUTOMATIONS.items() if seconds}
    for id, seconds in (intervals | {RECOVERY: RECOVERY_SECONDS}).items():
        scheduled = [row for row in by_automation[id] if row["trigger"] == "schedule"]
        yield from _slots_are_covered(id, scheduled, seconds * SECOND, evidence.drained_at)
    fates = Counter(row["id"] for row in ledger["runs"])
    fates.update(row["id"] for row in ledger["occurrences"] if row["skip_reason"])
    for row in ledger["occurrences"]:
        if fates[row["id"]] != 1:
            yield f"{_named(row)} has {fates[row['id']]} runs and reasons for having none."


def _slots_are_covered(id, rows, interval, until):
    expected = moment(START)
    for row in sorted(rows, key=lambda row: row["scheduled_at"]):
        if row["scheduled_at"] != expected:
            yield f"{id} goes on at {row['scheduled_at']}, where {expected} was next."
        expected = row["scheduled_at"] + row["slots"] * interval
    if expected <= until:
        yield f"{id} has no record of the slots from {expected} on."


def no_effect_is_repeated(evidence):
    runs = by(evidence.ledger["runs"], "id")
    effects = Counter(each["run_id"] for each in _effects(evidence))
    for run_id, count in effects.items():
        if count > 1 and run_id in runs and not _is_idempotent(runs[run_id]):
            yield f"{_named(runs[run_id])} had its effect {count} times."
    for run_id, keys in distinct(evidence.outside["webhook"], "run_id", "key").items():
        if run_id and len(keys) > 1:
            yield f"The result of {run_id} came under {len(keys)} keys, so it looks new each time."
    for text, count in Counter(each["text"] for each in evidence.outside["chat"]).items():
        if count > 1:
            yield f"The chat message {text!r} came {count} times."


def every_effect_is_recorded(evidence):
    attempts = grouped(evidence.ledger["attempts"], "run_id")
    prompts = [each for each in evidence.outside["prompt"] if each["first"]]
    for run_id, count in Counter(each["run_id"] for each in prompts).items():
        admitted = sum(row["diagnostic"]["prompt_sent"] is not False for row in attempts[run_id])
        if count > admitted:
            yield f"{run_id} sent {count} prompts, and the ledger admits to {admitted}."
    for run_id, count in Counter(each["run_id"] for each in _effects(evidence)).items():
        admitted = sum(row["diagnostic"]["side_effects"] != "none" for row in attempts[run_id])
        if count > admitted:
            yield f"{run_id} had {count} effects, and the ledger admits to {admitted}."


def every_success_had_its_effect(evidence):
    seen = (*_effects(evidence), *evidence.outside["fetch"], *evidence.outside["written"])
    acted = {each["run_id"] for each in seen}
    answers = distinct(evidence.outside["prompt"], "run_id", "text")
    for run, output in _successes(evidence):
        keys = _keys(run)
        if ("routine" in keys or "tools" in keys) and run["id"] not in acted:
            yield f"{_named(run)} succeeded without its effect."
        if "prompt" in keys and output not in answers[run["id"]]:
            yield f"{_named(run)} has the output {output!r}, which the model never gave it."


def no_superseded_attempt_commits(evidence):
    attempts = grouped(evidence.ledger["attempts"], "run_id")
    for run, output in _successes(evidence):
        last = max(attempts[run["id"]], key=lambda row: row["number"], default=None)
        if last is None or last["status"] != "succeeded":
            yield f"{_named(run)} succeeded, though its last attempt did not."
        elif "routine" in _keys(run) and output != f"Attempt {last['number']}.":
            yield f"{_named(run)} has {output!r} as the result of attempt {last['number']}."


def no_budget_is_exceeded(evidence):
    runs = by(evidence.ledger["runs"], "id")
    used = Counter()

    def charge(run_id, measure, amount):
        if name := _keys(runs.get(run_id)).get("budget"):
            window = runs[run_id]["scheduled_at"] // (BUDGETS[name]["seconds"] * SECOND)
            used[name, window, measure] += amount

    # The attempts of an idempotent routine share one reservation.
    for run_id in {each["run_id"] for each in evidence.outside["effect"]}:
        charge(run_id, "runs", 1)
    for each in evidence.outside["prompt"]:
        charge(each["run_id"], "tokens", each["tokens"] or 0)
    for (name, window, measure), amount in used.items():
        if amount > BUDGETS[name].get(measure, amount):
            yield f"Window {window} of the budget {name} saw {amount} {measure}."
    for row in evidence.ledger["reservations"]:
        if row["state"] == "reserved":
            yield f"The reservation {row['key']} was never settled."


def every_result_is_delivered(evidence):
    for run, delivery in undelivered(evidence):
        if delivery is None:
            yield f"{_named(run)} has no delivery."
        elif not _is_left_to_the_owner(delivery):
            yield f"The result of {_named(run)} is {delivery['state']}, and never arrived."


def every_result_is_in_the_inbox(evidence):
    kept = {(row["about"], _answer(row["text"])) for row in evidence.ledger["inbox"]}
    for run, output in _successes(evidence):
        if "deliver_to" in _keys(run) and (run["id"], output) not in kept:
            yield f"The result of {_named(run)} is not in the inbox."


def undelivered(evidence):
    """Each success whose output did not reach its destination, with its delivery."""
    ledger, outside = evidence.ledger, evidence.outside
    deliveries = by([row for row in ledger["deliveries"] if row["kind"] == "result"], "about")
    arrived = {
        *(("hook", each["run_id"], _answer(each["text"])) for each in outside["webhook"]),
        *(("inbox", row["about"], _answer(row["text"])) for row in ledger["inbox"]),
    }
    chats = {_answer(each["text"]) for each in outside["chat"]}
    for run, output in _successes(evidence):
        channel = _keys(run).get("deliver_to", "inbox")
        came = output in chats if channel == "chat" else (channel, run["id"], output) in arrived
        if not came and not {"routine", "isolate"} & _keys(run).keys():
            yield run, deliveries.get(run["id"])


def _answer(message):
    """What a run changed is described after it."""
    return message.partition("\n\n")[0]


def _is_left_to_the_owner(delivery):
    """A chat cannot drop a duplicate, so one interrupted send is the last. A webhook has 3 days."""
    if delivery["channel"] == "chat":
        return delivery["state"] == "unknown"
    was_tried = delivery["changed_at"] - delivery["posted_at"] >= 3 * 86400 * SECOND
    return was_tried and delivery["attempts"] >= 5 and delivery["state"] in ("dead", "unknown")


def every_decision_holds(evidence):
    proposals = by(evidence.ledger["proposals"], "id")
    for each in evidence.outside["decision"]:
        stored = proposals.get(each["proposal"], {}).get("state")
        if stored != each["state"]:
            yield f"The owner was told that {each['proposal']} is {each['state']}. It is {stored}."
    changes = (row["change"] for row in proposals.values() if row["state"] == "approved")
    approved = {change["target"] for change in changes if change["kind"] != "work"}
    errands = {row["id"] for row in evidence.ledger["automations"] if _is_errand(row["id"])}
    occurred = Counter(row["automation_id"] for row in evidence.ledger["occurrences"])
    for id in errands - approved:
        yield f"{id} exists without an approval."
    for id in approved:
        if occurred[id] != 1:
            yield f"{id} was approved to run once, and has {occurred[id]} occurrences."


def recovery_keeps_its_receipts(evidence):
    ledger = evidence.ledger
    records = by(ledger["recovery_runs"], "run_id")
    steps = grouped(ledger["recovery_steps"], "run_id")
    for run in ledger["runs"]:
        if run["automation_id"] == RECOVERY and run["status"] == "succeeded":
            receipts = [step for step in steps[run["id"]] if step["code"]]
            if len(receipts) != RECOVERY_STEPS or records[run["id"]]["state"] != "succeeded":
                yield f"{_named(run)} succeeded with {len(receipts)} receipts."
    for run_id, record in records.items():
        if record["state"] == "running":
            yield f"The recovery run {run_id} never ended."
    canaries = sum(row["trigger"] == "probe" for row in ledger["occurrences"])
    if canaries != (armed := probes_armed(evidence)):
        yield f"Recovery has receipts for {armed} probes, and there are {canaries} canaries."


def probes_armed(evidence):
    steps = evidence.ledger["recovery_steps"]
    return sum((row["step"], row["state"]) == ("incident-review", "done") for row in steps)


def nothing_else_broke(evidence):
    if evidence.integrity != ["ok"]:
        yield f"SQLite finds the ledger damaged: {evidence.integrity}"
    for each in evidence.outside["error"]:
        yield f"Process {each['pid']} met an error that it did not expect:\n{each['text']}"


CHECKS = (
    every_slot_is_accounted_for,
    no_effect_is_repeated,
    every_effect_is_recorded,
    every_success_had_its_effect,
    no_superseded_attempt_commits,
    no_budget_is_exceeded,
    every_result_is_delivered,
    every_result_is_in_the_inbox,
    every_decision_holds,
    recovery_keeps_its_receipts,
    nothing_else_broke,
)


def _effects(evidence):
    return evidence.outside["effect"] + evidence.outside["file"]


def _successes(evidence):
    results = by(evidence.ledger["results"], "run_id")
    for run in evidence.ledger["runs"]:
        if run["status"] == "succeeded" and _keys(run):
            yield run, results.get(run["id"], {}).get("body", {}).get("output")


def _keys(run):
    """What the load says of a run's automation."""
    id = run["automation_id"] if run else ""
    return {"deliver_to": "hook"} if _is_errand(id) else AUTOMATIONS.get(id, (0, {}))[1]


def _is_errand(id):
    return id.startswith("errand-")


def _is_idempotent(run):
    return _keys(run).get("retry_safety") == "idempotent"


def _named(row):
    return f"{row['automation_id']} {row['id']}"
