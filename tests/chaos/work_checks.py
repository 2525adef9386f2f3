"""The promises on what agents do: the journal, held calls, landing, and events."""

from collections import Counter

from tests.chaos.evidence import by, distinct, grouped
from tests.chaos.repository import DRAFT

_ON_MAIN = {"landed": "A", "undone": "AD"}


def calls_seen(evidence):
    return [each for what in ("fetch", "shell", "file") for each in evidence.outside[what]]


def every_call_is_journalled_and_made_once(evidence):
    asked = by(evidence.outside["asked"], "serial")
    journal = grouped(evidence.ledger["journal"], "run_id")
    for serial, count in Counter(each["serial"] for each in calls_seen(evidence)).items():
        run_id, (call,) = asked[serial]["run_id"], asked[serial]["calls"]
        if count > 1:
            yield f"{run_id} made the call {call} {count} times."
        recorded = [[row["body"]["tool"], row["body"]["arguments"]] for row in journal[run_id]]
        if recorded.count(call) != 1:
            yield f"{run_id} began {call}, and its journal has that {recorded.count(call)} times."


def held_calls_are_made_once_as_approved(evidence):
    outside = evidence.outside
    asked, rows = by(outside["asked"], "serial"), evidence.ledger["held_calls"]
    stored = {(row["run_id"], row["number"]): row for row in rows}
    approvals = by(reversed(outside["approving"]), "run_id")
    made = Counter()
    for each in outside["held call"]:
        run_id, number = key = each["run_id"], each["number"]
        name, row, approval = f"Call {number} of {run_id}", stored.get(key), approvals.get(run_id)
        made[key] += 1
        if made[key] > 1:
            yield f"{name} was made again."
        if made[run_id, number + 1]:
            yield f"{name} was made after the next one."
        if not approval or approval["place"] > each["place"] or number in approval["leave_out"]:
            yield f"{name} was made without an approval."
        if not each["landed"]:
            yield f"{name} was made before the changes had landed."
        if not row or row["state"] not in ("made", "unknown"):
            yield f"{name} was made, and the ledger has it as {row and row['state']}."
        elif [row["tool"], row["arguments"]] != asked[each["serial"]]["calls"][number - 1]:
            yield f"{name} is not recorded as it was made."
    for (run_id, number), row in stored.items():
        is_wanted = run_id in approvals and number not in approvals[run_id]["leave_out"]
        if row["state"] == "made" and not made[run_id, number]:
            yield f"Call {number} of {run_id} is recorded as made, and never was."
        if is_wanted and row["state"] not in ("made", "unknown"):
            yield f"Call {number} of {run_id} was approved, and is {row['state']}."


def work_lands_once_as_decided(evidence):
    outside = evidence.outside
    states = {row["run_id"]: row["state"] for row in evidence.ledger["run_work"]}
    for run_id, told in by(outside["work decided"], "run_id").items():
        if states.get(run_id) != told["state"]:
            yield f"The owner was told that {run_id} is {told['state']}, and it is not."
    wanted = {each["run_id"]: "landed" for each in outside["approving"]}
    wanted |= {each["run_id"]: "undone" for each in outside["undoing"]}
    for run_id in {each["run_id"] for each in outside["written"]} | wanted.keys():
        found = evidence.main.get(f"{run_id}.txt", "")
        for source, state in (("owner", wanted.get(run_id)), ("ledger", states.get(run_id))):
            if found != _ON_MAIN.get(state, ""):
                yield f"By the {source}, {run_id} is {state}. On main its file has {found!r}."


def no_work_is_lost(evidence):
    for each in evidence.outside["written"]:
        if f"{each['run_id']}.txt" not in evidence.files_in_git:
            yield f"No branch has the file that {each['run_id']} wrote: {each['result']}"
    for row in evidence.ledger["run_work"]:
        if row["state"] == "interrupted":
            yield f"The work of {row['run_id']} was never collected."
    for path in evidence.worktrees:
        yield f"The worktree {path} was left behind."


def the_checkout_is_never_half_done(evidence):
    for each in evidence.outside["checkout"]:
        if (each["status"], each["marks"], each["draft"]) != (["M draft.txt"], [], DRAFT):
            yield f"The owner's checkout was left so: {each}"


def every_event_has_one_run_in_order(evidence):
    outside, runs = evidence.outside, by(evidence.ledger["runs"], "id")
    for key, run_ids in distinct(outside["event accepted"], "key", "run_id").items():
        if len(run_ids) != 1 or not run_ids <= runs.keys():
            yield f"The event {key} was accepted as {sorted(run_ids)}, and has not just one run."
    handled = [each for each in outside["effect"] if each["job"] == "listen"]
    sent, accepted = (by(reversed(outside[w]), "key") for w in ("event sent", "event accepted"))
    for key, effects in grouped(handled, "payload").items():
        if len(effects) > 1:
            yield f"The event {key} was handled {len(effects)} times."
        if key not in sent or effects[0]["run_id"] != accepted.get(key, effects[0])["run_id"]:
            yield f"{effects[0]['run_id']} handled {key}, which is not its event."
    # A frozen daemon may act long after its run was given up, so only successes have an order.
    last_sent = -1
    for each in handled:
        key = each["payload"]
        if runs.get(each["run_id"], {}).get("status") == "succeeded" and key in sent:
            if key in accepted and accepted[key]["place"] < last_sent:
                yield f"The event {key} was passed by one that was sent after it was accepted."
            last_sent = max(last_sent, sent[key]["place"])


CHECKS = (
    every_call_is_journalled_and_made_once,
    held_calls_are_made_once_as_approved,
    work_lands_once_as_decided,
    no_work_is_lost,
    the_checkout_is_never_half_done,
    every_event_has_one_run_in_order,
)
