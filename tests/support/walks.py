"""Seeded random walks through the steps of a state machine.

Hypothesis spends a small budget on variants of its first few examples. Here each walk has a seed of
its own and its full length. `--walk-seed N` takes other walks, and a failure lists its steps.
"""

import inspect
import random
from itertools import combinations


def step(when=lambda machine: True, weight=1, **choices):
    """Mark a method as a step, with the values that each of its arguments may have."""

    def mark(method):
        method.step = when, weight, choices
        return method

    return mark


def take_walks(make, *, seed, walks, steps):
    """`make` gives a machine. Its `begin` step is first, `check` follows each, `end` is last."""
    taken = [_walk(make(), random.Random(f"{seed} {number}"), steps) for number in range(walks)]
    for one, other in combinations(taken, 2):
        assert sum(a == b for a, b in zip(one, other, strict=True)) <= steps / 2, "Walks are alike."


def _walk(machine, chance, length):
    steps = dict(inspect.getmembers(type(machine), lambda member: hasattr(member, "step")))
    method, taken = steps.pop("begin"), []
    try:
        for _ in range(length):
            arguments = {name: chance.choice(values) for name, values in method.step[2].items()}
            taken.append(f"{method.__name__} {arguments}")
            method(machine, **arguments)
            machine.check()
            allowed = [each for each in steps.values() if each.step[0](machine)]
            (method,) = chance.choices(allowed, [each.step[1] for each in allowed])
        machine.end()
    except Exception as error:
        error.add_note("\n".join(["The walk:", *taken]))
        raise
    return taken
