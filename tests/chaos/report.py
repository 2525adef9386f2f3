"""What a campaign did and found."""

import json
from collections import Counter, defaultdict

from tests.chaos import checks, mishap_checks, work_checks
from tests.chaos.checks import probes_armed, undelivered

CHECKS = (*checks.CHECKS, *work_checks.CHECKS, *mishap_checks.CHECKS)

_BREACHES_SHOWN = 5


def summarise(faults, evidence):
    ledger, outside = evidence.ledger, evidence.outside
    runs, occurrences = ledger["runs"], ledger["occurrences"]
    hooks = outside["webhook"]
    work = Counter(
        {
            "slots": sum(row["slots"] for row in occurrences),
            "runs": len(runs),
            "runs that were tried again": sum(row["attempts"] > 1 for row in runs),
            "runs that a budget refused": sum(
                row["diagnostic"]["code"] == "budget-spent" for row in runs
            ),
            "effects of routines": len(outside["effect"]),
            "files written by agents": len(outside["file"]),
            "model calls": len(outside["prompt"]),
            "webhooks taken": len(hooks),
            "webhooks taken again, under the same key": len(hooks) - len({h["key"] for h in hooks}),
            "probes armed by recovery": probes_armed(evidence),
            "chat messages taken": len(outside["chat"]),
            "tool calls seen from outside": len(work_checks.calls_seen(evidence)),
            "held calls seen from outside": len(outside["held call"]),
            "events accepted": len({each["key"] for each in outside["event accepted"]}),
            "events accepted again": sum(each["again"] for each in outside["event accepted"]),
            "looks at the owner's checkout": len(outside["checkout"]),
            "backups checked": len(outside["backup"]),
        }
    )
    work.update(f"runs: {row['status']}" for row in runs)
    work.update(
        f"results that never reached {delivery['channel']}: {delivery['state']}"
        for _, delivery in undelivered(evidence)
        if delivery
    )
    work.update(f"recovery runs: {row['state']}" for row in ledger["recovery_runs"])
    work.update(f"held calls: {row['state']}" for row in ledger["held_calls"])
    work.update(f"work of {row['job']}: {row['state']}" for row in ledger["run_work"])
    status = {row["id"]: row["status"] for row in runs}
    rescued = (each for each in outside["written"] if status.get(each["run_id"]) == "unknown")
    work.update("interrupted runs whose work had to reach a branch" for _ in rescued)
    work.update(f"proposals: {row['state']}" for row in ledger["proposals"])
    work.update(f"deliveries to {row['channel']}: {row['state']}" for row in ledger["deliveries"])
    return {
        "faults": dict(sorted(faults.items())),
        "work": dict(sorted(work.items())),
        "breaches": {check.__name__: list(check(evidence)) for check in CHECKS},
    }


def total(parts):
    seeds = sorted(seed for part in parts for seed in part["seeds"])
    if len(set(seeds)) < len(seeds):
        raise SystemExit("Two of those reports have the same seed. Give each part its own.")
    counts = {section: Counter() for section in ("faults", "work")}
    breaches = defaultdict(list)
    for part in parts:
        for section, summed in counts.items():
            summed.update(part[section])
        for name, found in part["breaches"].items():
            breaches[name] += found
    return {
        "seeds": seeds,
        **{name: sum(part[name] for part in parts) for name in ("seconds", "cpu_seconds")},
        "full_disk": sorted({way for part in parts for way in part["full_disk"]}),
        **{section: dict(sorted(summed.items())) for section, summed in counts.items()},
        "breaches": breaches,
    }


def show(summary, *, as_json):
    if as_json:
        print(json.dumps(summary))
        return
    print(f"Seeds: {', '.join(map(str, summary['seeds']))}.")
    print(f"Time: {summary['seconds']:,} s, and {summary['cpu_seconds']:,} s of CPU.")
    print(f"Full disk: {'; '.join(summary['full_disk'])}.")
    for section in ("faults", "work"):
        print(f"\n{section.capitalize()}")
        for name, count in summary[section].items():
            print(f"{count:>12,}  {name}")
    print("\nBreaches")
    for name, breaches in summary["breaches"].items():
        print(f"{len(breaches):>12,}  {name.replace('_', ' ')}")
        for breach in breaches[:_BREACHES_SHOWN]:
            print(f"{'':>16}{breach}")
