"""Briefs with a model that slips, is busy, or has a short context."""

import asyncio
import json
import random
import re
import signal
from pathlib import Path

import pytest

from tests.support.model_server import busy, drop, fail, hold, say
from tests.workflows.scripted import fact, finding, kind_of, report
from watchbill.base.clock import Clock

BRIEF = "brief alpha.md beta.md gamma.txt --topic Plans --dimension cost --dimension risk"


@pytest.fixture(autouse=True)
def _in_the_workspace(cli, scripted, monkeypatch):
    scripted.configure()
    monkeypatch.chdir(scripted.workspace)


def shown(request, name):
    return json.loads(re.search(f"^{name}: (.*)", request.prompt, re.M)[1])


def write_about(request):
    cited = [finding(each["statement"], each["id"]) for each in shown(request, "evidence")]
    dimensions = [{"name": name, "findings": cited} for name in shown(request, "dimensions")]
    return say(json.dumps(report(conclusions=cited[:2], dimensions=dimensions)))


def sentences(name, count):
    return [f"Item {name}{n} does not cost more than {n + 100} euros." for n in range(count)]


@pytest.mark.slow
def test_forty_of_forty_come_out_with_no_false_quote(scripted, monkeypatch):
    monkeypatch.setattr(Clock, "sleep", lambda self, seconds: asyncio.sleep(0))
    true = {name: sentences(name[0], 250) for name in scripted.inputs["materials"]}
    for name, lines in true.items():
        Path(name).write_text("\n\n".join(lines))
    slips = [
        lambda id, text: fact(id, text.replace(" not ", " ")),
        lambda id, text: fact(id, text.replace(" euros", "0 euros")),
        lambda id, text: fact("p999", text),
        lambda id, text: fact(id, "cost more than"),
    ]
    tries, refused = {}, []

    def unreliable(request):
        tries[request.prompt] = tries.get(request.prompt, 0) + 1
        chance = random.Random(f"{tries[request.prompt]} {request.prompt}")
        if chance.random() < 0.2:
            refused.append(request)
            return chance.choice([busy(429), busy(503), drop()])
        if kind_of(request) == "synthesise":
            return write_about(request)
        facts = [
            (chance.choice(slips) if chance.random() < 0.1 else fact)(each["id"], each["text"])
            for each in chance.sample(shown(request, "paragraphs"), 12)
        ]
        return say(json.dumps({"facts": facts}))

    scripted.model.script(unreliable)

    runs = [scripted.run().run for _ in range(40)]

    assert [(run.status, run.coverage.used) for run in runs] == [("succeeded", 3)] * 40
    evidence = [each for run in runs for each in run.value["evidence"]]
    rejected = [f for run in runs for each in run.value["materials"] for f in each["rejected"]]
    assert all(each["quote"] in true[each["material_id"]] for each in evidence)
    assert len(evidence) + len(rejected) == 40 * 3 * 12
    assert min(len(rejected), len(refused)) > 20


def test_the_writer_and_the_reviewer_see_the_whole_sentence(scripted):
    scripted.facts["Alpha costs"] = [{**fact("p3", "worked"), "statement": "It always works."}]

    scripted.run(review=True)

    assert all("in three test cases." in each.prompt for each in scripted.model.requests[-2:])


@pytest.mark.parametrize("again", ["brief", BRIEF])
def test_resuming_pays_only_for_what_is_missing(scripted, cli, again):
    sound, scripted.facts["Beta is"] = scripted.facts["Beta is"], say("Sorry.")
    failed = cli(BRIEF, code=1)
    scripted.facts["Beta is"], scripted.report = sound, report(title="")
    first = re.search(r"watchbill brief --resume (\w+)", failed.err)[1]
    second = cli.json(again, "--resume", first, code=1)
    scripted.report = report()

    third = cli.json(again, "--resume", second["run_id"])

    assert "no usable answer on beta.md" in failed.err
    assert scripted.asked == [*["extract"] * 4, "synthesise", "synthesise"]
    assert (third["reused"], third["usage"]["requests"], third["coverage"]["used"]) == (3, 1, 3)


def test_a_resumed_report_still_lists_what_was_not_read(cli):
    Path("photo.png").write_bytes(b"\x89PNG")
    first = cli.json("brief . --topic Plans --dimension cost --dimension risk")

    again = cli.json("brief --resume", first["run_id"])

    assert again["unread"] == first["unread"] != []


def test_a_changed_file_is_read_again(scripted, cli):
    first = cli.json(BRIEF)
    Path("gamma.txt").write_text("Gamma costs 1,200 euros a year. That is new.")

    again = cli.json(BRIEF, "--resume", first["run_id"])

    assert [each["label"] for each in again["calls"]] == ["extract 3/3"]


@pytest.mark.slow
def test_answers_outlive_a_killed_process(scripted, cli, processes):
    sound, scripted.report = scripted.report, hold()
    process = processes.start(BRIEF)
    scripted.model.wait_for_requests(4, timeout=60)
    process.finish(signal.SIGKILL)
    scripted.report = sound

    assert cli.json("brief --resume", cli.json("briefs")[0]["run_id"])["reused"] == 3


def with_context(scripted, characters):
    """A model that quotes every tenth item. Gives the list of all the items that it read."""
    read = []

    def answer(request):
        if len(request.prompt) > characters:
            return fail(400, "Too long.", "context_length_exceeded")
        if kind_of(request) == "synthesise":
            return write_about(request)
        parts = shown(request, "paragraphs")
        found = [(p["id"], s) for p in parts for s in re.findall(r"Item.*?euros\.", p["text"])]
        read.extend(text for _, text in found)
        return say(json.dumps({"facts": [fact(*each) for each in found[::10]]}))

    scripted.model.script(answer)
    return read


def test_long_reads_in_parts_and_says_first_how_many_calls(scripted, cli):
    Path("book.md").write_text("\n\n".join(sentences("b", 1000)))
    read = with_context(scripted, 30_000)
    command = "brief book.md --topic Cost --dimension cost"
    assert "--long" in cli(command, code=1).err

    said = cli(command, "--long").err

    assert read == sentences("b", 1000)
    assert said.index(f"takes {len(scripted.model.requests) - 1} calls") < said.index("extract 1/1")


def test_parts_and_evidence_shrink_to_fit_a_short_context(scripted):
    Path("book.md").write_text(
        " ".join(sentences("b", 1000)).replace("00 euros. ", "00 euros.\n\n")
    )
    scripted.inputs["materials"] = ["book.md"]
    read = with_context(scripted, 8000)

    outcome = scripted.run(workflow="source-brief-long")

    assert (outcome.run.status, read) == ("succeeded", sentences("b", 1000))
    assert len(outcome.run.value["evidence"]) >= 100
    assert "could take only about 2" in outcome.markdown


def test_a_model_that_takes_nothing_is_soon_given_up_on(scripted):
    Path("book.md").write_text("\n\n".join(sentences("b", 1000)))
    scripted.inputs["materials"] = ["book.md"]
    with_context(scripted, 10)

    run = scripted.run(workflow="source-brief-long").run

    assert (run.failure.code, len(run.calls) < 15) == ("prompt-too-long", True)


@pytest.mark.parametrize(
    ("asked", "is_chinese"),
    [
        ({"topic": "SQLite 和 DuckDB 哪个便宜？"}, True),
        ({"language": "Simplified Chinese"}, True),
        ({"language": "zh-CN"}, True),
        ({"topic": "哪个便宜？", "language": "English"}, False),
        ({"topic": "どの計画が安価ですか"}, False),
    ],
)
def test_a_report_in_chinese_has_chinese_labels(scripted, asked, is_chinese):
    scripted.inputs |= asked
    scripted.facts["Beta is"] = [fact("p2", "Beta is fast.")]
    scripted.labels = [{"id": "f1", "support": "supported", "reason": ""}]
    english = "Coverage|Conclusions|Evidence|Rejected|Missing|Recommendation|paragraph|The quote"

    run = scripted.run(review=True).run

    for text in (path.read_text() for path in run.outputs[1:]):
        assert ("结论" in text, not re.search(english, text)) == (is_chinese, is_chinese)


@pytest.mark.parametrize("workflow", ["source-brief", "source-brief-strict"])
@pytest.mark.parametrize("failing", [1, 3])
def test_a_report_in_chinese_says_in_chinese_why_it_fell_short(scripted, workflow, failing):
    scripted.inputs["topic"] = "哪个便宜？"
    scripted.facts |= dict.fromkeys(list(scripted.facts)[:failing], say("Sorry."))

    run = scripted.run(workflow=workflow).run

    for text in (path.read_text() for path in run.outputs[1:]):
        assert "请检查输入" in text
        assert not re.search("Run it again|gave evidence", text)
