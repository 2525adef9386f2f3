import pytest

from tests.workflows.scripted import fact
from watchbill.workflows.kernel.evidence import collect_evidence
from watchbill.workflows.kernel.materials import split_materials
from watchbill.workflows.kernel.sentences import REACH


def collect(text, *facts, **options):
    limits = {"max_materials": 1, "max_each": 10**6, "max_together": 10**6}
    inputs = {"materials": [{"id": "m", "title": "M", "text": text}]}
    (material,) = split_materials(inputs=inputs, **limits)["materials"]
    answers = [{"item": material, "value": {"facts": facts}, "error": None}]
    found = collect_evidence(answers=answers, min_successful=1, keep_verified=True, **options)
    rejected = [each["reason"] for each in found["materials"][0]["rejected"]]
    return [(each["paragraph_id"], each["quote"]) for each in found["evidence"]] + rejected


@pytest.mark.parametrize(
    ("marked", "quote"),
    [
        ("It is fast. <Readers do not\nblock writers.> That is all.", "block writers"),
        ("<It has a log.> Nothing else.", "a"),
        ("First. <No, said Dr. Lee of the U.S. Navy, e.g. on 3.5 days.> Then left.", "days"),
        ('<He said "Never again."> She agreed.', "again"),
        ("Start here. <It is not safe. It is cheap.> The end.", "safe. It is"),
        ("很快。<读者不会阻塞写者。>就这样。", "阻塞写者"),
        ("| Region | Rate |\n| North | 8.9 |\n<| Not South. Really | 5.5 |>\n| West | 1 |", "5.5"),
        ("Rules:\n- Do log in\n<- Do not share keys>\n- Do log out", "share keys"),
        ("Steps\n<1. Never delete it>\n2. Rest", "delete it"),
        ("# Locks\n<They never time out>", "time out"),
    ],
)
def test_evidence_is_the_whole_sentence_or_row(marked, quote):
    whole = marked[marked.index("<") + 1 : marked.index(">")]

    assert collect(marked.replace("<", "").replace(">", ""), fact("p1", quote)) == [("p1", whole)]


def test_text_with_no_stops_gives_bounded_evidence():
    ((_, quote),) = collect("word " * 5000 + "not here " + "word " * 5000, fact("p1", "here"))

    assert "not here" in quote
    assert len(quote) < 2 * REACH + 20


TEXT = "Intro.\n\nIt is a tool. It is not a toy.\n\nIt costs 5 euros.\n\nSee below.\n\nSee below."


@pytest.mark.parametrize(
    ("named", "quote", "outcome"),
    [
        ("p1", "costs 5 euros", ("p3", "It costs 5 euros.")),
        ("p99", "It  costs ５ euros.", ("p3", "It costs 5 euros.")),
        ("p5", "See below.", ("p5", "See below.")),
        ("p1", "See below.", "The quote is in more than one sentence."),
        ("p2", "a", "The quote is in more than one sentence."),
        ("p3", "It costs 6 euros.", "The quote is not in the material."),
    ],
)
def test_a_quote_under_the_wrong_paragraph_is_located_if_it_occurs_once(named, quote, outcome):
    assert collect(TEXT, fact(named, quote)) == [outcome]


def test_the_strict_rule_looks_only_where_the_fact_says():
    found = collect(TEXT, fact("p1", "costs 5 euros"), exact_paragraph=True)

    assert found == ["The quote is not in the paragraph that it names."]
