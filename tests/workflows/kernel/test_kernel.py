import ast
import asyncio
import sys
from pathlib import Path

import pytest

from watchbill.workflows import kernel
from watchbill.workflows.kernel.contracts import violations
from watchbill.workflows.kernel.narrowing import own_sentences
from watchbill.workflows.kernel.runtime import Answer, CallLimitExceeded, Runtime, Task
from watchbill.workflows.programs.registry import find_workflow

ECHO = Task("echo", "Repeat it.", {"type": "object"}, 10)


class Host:
    """Answers with the first thing that the schema allows, and the first call last."""

    constrains_decoding = True
    cancelled = False

    def __init__(self):
        self.log = []

    async def ask(self, call):
        self.log.append(f"start {call.label}")
        for _ in range(3 if " 1/" in call.label else 1):
            await asyncio.sleep(0)
        self.log.append(f"end {call.label}")
        value = first_allowed(call.schema) or {"label": call.label}
        assert not violations(call.schema, value)
        return Answer(value)


def first_allowed(schema):
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    if "prefixItems" in schema:
        return [first_allowed(each) for each in schema["prefixItems"]]
    return {key: first_allowed(each) for key, each in schema.get("properties", {}).items()}


def test_the_kernel_imports_only_itself_the_standard_library_jsonschema_and_re2():
    imported = set()
    for source in Path(kernel.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add("." * node.level + (node.module or "").split(".")[0])

    assert imported - sys.stdlib_module_names == {"jsonschema", "re2"}


def test_a_map_runs_in_whole_batches_and_keeps_its_order():
    host = Host()

    rows = asyncio.run(Runtime(host, 3).agent_map(ECHO, [{}, {}, {}], batch_size=2))

    assert [row["value"]["label"] for row in rows] == ["echo 1/3", "echo 2/3", "echo 3/3"]
    assert host.log[:4] == ["start echo 1/3", "start echo 2/3", "end echo 2/3", "end echo 1/3"]


def test_the_call_limit_holds_and_the_call_beside_it_is_awaited():
    host = Host()

    with pytest.raises(CallLimitExceeded):
        asyncio.run(Runtime(host, 1).agent_map(ECHO, [{}, {}], batch_size=2))

    assert host.log == ["start echo 1/2", "end echo 1/2"]


def narrowed_brief(*texts):
    workflow = find_workflow("source-brief")
    materials = [{"id": str(n), "title": "", "text": text} for n, text in enumerate(texts)]
    inputs = {"topic": "Which plan?", "materials": materials, "dimensions": ["cost", "risk"]}
    runtime = Runtime(Host(), workflow.max_calls)
    return asyncio.run(runtime.execute(workflow.program, workflow.normalise(inputs)))


def test_narrowing_offers_what_mentions_a_dimension_and_admits_a_gap():
    result = narrowed_brief(
        "Hello. This plan is new. It costs a mod-\nest 1.5 euros.", "## Costs\n\n- Free\n- Truly"
    )

    cost, risk = result.value["report"]["dimensions"]
    assert [each["evidence_ids"] for each in cost["findings"]] == [["e1"], ["e3"]]
    assert [each["quote"] for each in result.value["evidence"]] == [
        "It costs a mod-\nest 1.5 euros.",
        "This plan is new.",
        "- Free",
    ]
    assert [each["kind"] for each in risk["findings"]] == ["recommendation"]


def test_narrowing_forces_no_quote_from_a_material_that_is_beside_the_point():
    result = narrowed_brief("It costs little.", "Bake for an hour.")

    assert result.value["coverage"]["missing"] == ["1"]
    assert result.value["coverage"]["missing"] == ["1"]


def test_narrowing_takes_no_short_word_for_a_long_one_and_no_heading_for_a_sentence():
    texts = [
        "See the terms of this whole licence.",
        "Termination.",
        "A breach terminates it all at once.",
    ]
    paragraphs = [{"id": "p1", "text": text} for text in texts]

    shown, _ = own_sentences(
        {"paragraphs": paragraphs, "dimensions": [], "topic": "termination"}, {}
    )

    assert [each["text"] for each in shown["paragraphs"]] == texts[2:]
