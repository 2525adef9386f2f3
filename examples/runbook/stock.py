"""A tiny stock list. The runbook in DRAFT.md asks an agent to add an export to it."""

STOCK = [("bolts, M4", 120), ("螺母", 80)]


def total() -> int:
    return sum(count for _, count in STOCK)
