"""The patterns of a package for DSH: they mean what they do in Python, and cannot hang it."""

import json
import random
import subprocess

import pytest

from watchbill.workflows.dsh.emit import linked_kernel
from watchbill.workflows.kernel.contracts import violations

pytestmark = pytest.mark.slow

ATOMS = (
    *"ab.😀",
    r"\d",
    r"\s",
    r"\W",
    r"\.",
    r"\-",
    r"\x61",
    r"\u4e00",
    r"\p{L}",
    r"[^a\]]",
    "[|(]",
)
COUNTS = ("", "", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{2,}", "{1,3}?", "{0}")


def in_javascript(cases):
    program = f"""{linked_kernel()}
        const cases = JSON.parse({json.dumps(json.dumps(cases))});
        console.log(JSON.stringify(cases.map((each) => kernel.contracts.violations(...each))));"""
    done = subprocess.run(["node", "-"], input=program.encode(), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def any_pattern(chance, depth=2):
    def part():
        if chance.random() < 0.15:
            return chance.choice(["^", "$", r"\b"])
        if depth and chance.random() < 0.3:
            group = chance.choice(["({})", "(?:{})"]).format(any_pattern(chance, depth - 1))
            return group + chance.choice(COUNTS)
        return chance.choice(ATOMS) + chance.choice(COUNTS)

    branches = range(chance.choice([1, 1, 2]))
    return "|".join("".join(part() for _ in range(chance.randint(0, 3))) for _ in branches)


def test_random_patterns_match_what_they_do_in_python():
    chance = random.Random(1)
    cases = [
        ({"pattern": pattern}, "".join(chance.choices("aab1 .-(一😀", k=chance.randint(0, 4))))
        for pattern in [f"^(?:{any_pattern(chance)}){'$' * (n % 3 > 0)}" for n in range(300)]
        for _ in range(5)
    ]

    fitting = [not each for each in in_javascript(cases)]

    assert 300 < sum(fitting) < 1200
    assert [c for c, fits in zip(cases, fitting, strict=True) if fits == bool(violations(*c))] == []


def test_neither_a_pattern_nor_a_reference_can_multiply_the_work():
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}

    nested, in_a_key, long_and_sound, wide, referring = in_javascript(
        [
            ({"pattern": "^(a+)+$"}, "a" * 5000 + "!"),
            ({"patternProperties": {"(a|a)*b": False}}, {"a" * 5000: 1}),
            ({"pattern": r"^(\w+\s?)*$"}, "word " * 40_000),
            ({"pattern": "[ab]{1000}c"}, "a" * 10_000),
            ({"$defs": doubling | {"60": True}, "$ref": "#/$defs/0"}, 1),
        ]
    )

    assert "does not match" in nested[0]
    assert in_a_key == long_and_sound == []
    assert wide == referring == ["the contract's checks multiply on this value; simplify either"]
