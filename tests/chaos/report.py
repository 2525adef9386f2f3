"""What a campaign did and found."""

from collections import Counter

from tests.chaos.checks import CHECKS, probes_armed, undelivered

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
        }
    )
    work.update(f"runs: {row['status']}" for row in runs)
    work.update(
        f"results that never reached {delivery['channel']}: {delivery['state']}"
        for _, delivery in undelivered(evidence)
        if delivery
    )
    work.update(f"recovery runs: {row['state']}" for row in ledger["recovery_runs"])
    work.update(f"proposals: {row['state']}" for row in ledger["proposals"])
    work.update(f"deliveries to {row['channel']}: {row['state']}" for row in ledger["deliveries"])
    return {
        "faults": dict(sorted(faults.items())),
        "work": dict(sorted(work.items())),
        "breaches": {check.__name__: list(check(evidence)) for check in CHECKS},
    }


def show(summary):
    print(f"Seed {summary['seed']}, {summary['seconds']} s. Full disk: {summary['full_disk']}.")
    for section in ("faults", "work"):
        print(f"\n{section.capitalize()}")
        for name, count in summary[section].items():
            print(f"{count:>12,}  {name}")
    print("\nBreaches")
    for name, breaches in summary["breaches"].items():
        print(f"{len(breaches):>12,}  {name.replace('_', ' ')}")
        for breach in breaches[:_BREACHES_SHOWN]:
            print(f"{'':>16}{breach}")
