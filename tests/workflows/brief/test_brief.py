import json

import pytest

from tests.support.model_server import fail, say
from tests.workflows.scripted import fact, finding, report
from watchbill.base.errors import BadInput, Refused
from watchbill.workflows.brief.support import mark_support
from watchbill.workflows.results.records import Support

STRICT = "source-brief-strict"


def test_good_materials_give_a_report_in_three_forms(scripted, tmp_path):
    outcome = scripted.run(out=tmp_path / "out")

    run = outcome.run
    assert (run.status, run.engine, run.business_status) == ("succeeded", "completed", "succeeded")
    assert run.failure is None
    assert scripted.asked == ["extract", "extract", "extract", "synthesise"]
    assert all(request.tool_names == [] for request in scripted.model.requests)
    assert (run.usage.requests, run.usage.tokens, run.prompt_sent) == (4, 60, True)
    assert run.checks
    assert all(check.passed for check in run.checks)
    assert run.value["coverage"] == {"used": 3, "total": 3, "required": 1, "missing": []}
    assert run.value["evidence"][0]["quote"] == "Alpha costs 12 euros\na month."
    as_json, as_markdown, as_html = (path.read_text() for path in run.outputs)
    assert run.outputs[0].parent == tmp_path / "out"
    assert json.loads(as_json)["value"] == run.value
    assert as_markdown == outcome.markdown
    assert "3 of 3 materials used" in as_markdown
    assert "<mark>Alpha costs 12 euros\na month.</mark>" in as_html


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (fail(500), "HTTP 500"),
        (say("Here are the facts!"), "not JSON"),
        ([], "no fact"),
        ([fact("p2", "Beta is free of charge."), fact("p2", "Beta is fast.")], "1 of 2 facts"),
        ([fact("p1", "Beta is free of charge.")], "1 of 1 facts"),
        ([fact("p9", "Beta is free of charge.")], "1 of 1 facts"),
        ([fact("p2", " ")], "1 of 1 facts"),
    ],
)
def test_a_failed_material_keeps_its_place_when_the_threshold_allows(scripted, answer, reason):
    scripted.facts["Beta is"] = answer
    scripted.inputs["min_successful"] = 2

    run = scripted.run(workflow=STRICT).run

    assert run.status == "succeeded"
    beta = run.value["materials"][1]
    assert (beta["position"], beta["id"], beta["used"]) == (2, "beta.md", False)
    assert reason in beta["reason"]
    assert [each["material_id"] for each in run.value["evidence"]][-1] == "gamma.txt"
    assert scripted.asked.count("extract") == 3
    assert "Beta is" not in scripted.model.requests[-1].text
    assert run.value["coverage"]["missing"] == ["beta.md"]
    assert all("Missing: beta.md" in path.read_text() for path in run.outputs[1:])


@pytest.mark.parametrize("barren", [["Beta is"], ["Alpha costs", "Beta is", "Gamma costs"]])
def test_too_little_evidence_stops_before_synthesis_and_says_what_to_supply(scripted, barren):
    scripted.facts.update(dict.fromkeys(barren, []))  # noqa: RUF024

    outcome = scripted.run(workflow=STRICT)

    run = outcome.run
    assert (run.status, run.engine) == ("failed", "completed")
    assert (run.business_status, run.failure.code) == ("insufficient_input", "insufficient-input")
    assert "synthesise" not in scripted.asked
    assert "Supply text" in outcome.markdown
    assert "beta.md" in run.failure.message


def test_an_outage_is_not_blamed_on_the_materials(scripted):
    scripted.model.script(fail(503))

    run = scripted.run().run

    assert run.business_status == "insufficient_input"
    assert (run.failure.failure_class, run.failure.retryable) == ("provider", True)
    assert run.usage.tokens == 0


def test_the_default_keeps_verified_facts_and_lists_the_rejected(scripted):
    scripted.facts["Beta is"].append(fact("p2", "Beta is fast."))

    outcome = scripted.run()

    assert outcome.run.value["coverage"]["used"] == 3
    assert "Rejected: “Beta is fast.”" in outcome.markdown
    assert "Beta is fast" not in scripted.model.requests[-1].text


def test_the_same_sentence_in_two_materials_is_two_pieces_of_evidence(scripted):
    (scripted.workspace / "copy.md").write_text("# Copy\n\nBeta is free of charge.")
    scripted.inputs["materials"] = ["beta.md", "copy.md"]

    evidence = scripted.run().run.value["evidence"]

    assert [(each["id"], each["material_id"]) for each in evidence] == [
        ("e1", "beta.md"),
        ("e2", "copy.md"),
    ]


def test_a_finding_on_two_materials_has_a_row_of_its_own(scripted):
    scripted.report["dimensions"][0]["findings"] = [finding("Gamma costs more.", "e1", "e4")]

    page = scripted.run().run.outputs[2].read_text()

    materials, across = page.split(">Across materials</th>")
    assert materials.count("See “Across materials”") == 2
    assert "Gamma costs more." in across


def test_a_new_topic_in_chinese(scripted):
    text = "甲方案每月花费十二元，\n风险很低。"
    material = {"id": "甲", "title": "甲方案", "text": text}
    scripted.inputs = {"topic": "哪个方案更便宜？", "materials": [material], "dimensions": ["成本"]}
    scripted.facts = {"甲方案": [fact("p1", "每月花费十二元,风险很低")]}
    findings = [finding("甲方案每月十二元。", "e1")]
    dimensions = [{"name": "成本", "findings": findings}]
    scripted.report = report(title="方案比较", conclusions=findings, dimensions=dimensions)

    outcome = scripted.run()

    (evidence,) = outcome.run.value["evidence"]
    assert (evidence["start"], evidence["end"]) == (0, 17)
    assert outcome.markdown.startswith("# 方案比较\n")
    assert all("哪个方案更便宜？" in request.prompt for request in scripted.model.requests)


COST, RISK = report()["dimensions"]
ADVICE = [finding("Wait.", kind="recommendation")]


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"conclusions": [finding("It is cheap.", "e99")]}, "citations_exist"),
        ({"conclusions": [finding("Buy.", "e99", kind="recommendation")]}, "citations_exist"),
        ({"conclusions": [finding("It is cheap.")]}, "citations_exist"),
        ({"dimensions": [COST]}, "dimensions_match"),
        ({"dimensions": [COST, COST, RISK]}, "dimensions_match"),
        ({"dimensions": [COST, RISK, {**RISK, "name": "speed"}]}, "dimensions_match"),
        ({"title": " "}, "nothing_empty"),
        ({"conclusions": []}, "nothing_empty"),
        ({"conclusions": [finding("\n", "e1")]}, "nothing_empty"),
        ({"dimensions": [COST, {**RISK, "findings": []}]}, "nothing_empty"),
        ({"conclusions": ADVICE, "dimensions": [{**COST, "findings": ADVICE}, RISK]}, "has_a_fact"),
        ({"title": 7}, "synthesise_schema"),
    ],
)
def test_an_unsound_report_is_a_business_failure_with_no_second_try(scripted, changes, check):
    scripted.report = report(**changes)

    outcome = scripted.run()

    run = outcome.run
    assert (run.status, run.engine) == ("failed", "completed")
    assert run.business_status == "invalid_output"
    assert [each.name for each in run.checks if not each.passed] == [check]
    assert scripted.asked.count("synthesise") == 1
    assert "Conclusions" not in outcome.markdown


def test_an_overstated_claim_passes_the_checks_and_is_not_called_supported(scripted):
    scripted.report = report(conclusions=[finding("Alpha works in every case.", "e2")])

    run = scripted.run().run

    assert run.status == "succeeded"
    assert run.marks == ()
    for path in run.outputs[1:]:
        assert "Not reviewed" in path.read_text()
        assert "supported" not in path.read_text()


def test_numbers_that_no_cited_quote_holds_are_flagged(scripted):
    claim = finding("Gamma costs 1200 euros (e4), 12 a month, or -1,200.", "e4")
    scripted.report = report(conclusions=[claim])

    outcome = scripted.run()

    assert outcome.run.value["report"]["conclusions"][0]["unquoted_numbers"] == ["12", "-1,200"]
    assert "Not in its quotes: 12, -1,200" in outcome.markdown


def test_a_review_is_a_counted_call_whose_labels_are_shown_as_a_models(scripted):
    scripted.labels = [{"id": "f1", "support": "partly-supported", "reason": "Too wide."}]

    outcome = scripted.run(review=True)

    assert scripted.asked[-2:] == ["synthesise", "review"]
    assert outcome.run.usage.requests == 5
    assert "A model's label: partly supported (Too wide.)" in outcome.markdown
    assert "A model labelled 1 of 3 findings" in outcome.markdown


@pytest.mark.parametrize(
    "labels", [fail(500), fail(401), [{"id": "f9", "support": "supported", "reason": ""}]]
)
def test_a_failed_review_leaves_the_brief_standing_and_not_reviewed(scripted, labels):
    scripted.labels = labels

    outcome = scripted.run(review=True)

    assert (outcome.run.status, outcome.run.marks) == ("succeeded", ())
    assert "The review failed" in outcome.markdown


def test_the_owner_marks_support_beside_the_model_and_can_take_it_back(scripted, tmp_path):
    scripted.labels = [{"id": "f1", "support": "supported", "reason": ""}]
    run = scripted.run(review=True, out=tmp_path / "out").run

    mark_support(scripted.home, run.run_id[:6], "f1", Support.SUPPORTED)
    marked = mark_support(scripted.home, run.run_id, " F1", Support.UNSUPPORTED, "Old price")

    assert [(mark.by, mark.support) for mark in marked.marks] == [
        ("model", "supported"),
        ("owner", "unsupported"),
    ]
    assert marked.checks == run.checks
    assert "Owner: unsupported (Old price)" in (tmp_path / "out" / "brief.html").read_text()
    for note, kept in ((None, "Old price"), ("", "")):
        again = mark_support(scripted.home, run.run_id, "f1", Support.SUPPORTED, note)
        assert again.marks[-1].note == kept
    assert mark_support(scripted.home, run.run_id, "f1", Support.NOT_REVIEWED).marks == run.marks


def test_marking_an_old_run_leaves_a_newer_report_in_the_same_folder_alone(scripted, tmp_path):
    old = scripted.run(out=tmp_path / "out").run
    new = scripted.run(out=tmp_path / "out")

    marked = mark_support(scripted.home, old.run_id, "f1", Support.SUPPORTED)

    assert (tmp_path / "out" / "brief.md").read_text() == new.markdown
    assert "Owner: supported" in marked.outputs[1].read_text()


def test_only_an_existing_finding_can_be_marked(scripted):
    good = scripted.run().run
    scripted.report = report(title="")
    bad = scripted.run().run

    with pytest.raises(BadInput, match="f1, f2, f3"):
        mark_support(scripted.home, good.run_id, "f4", Support.SUPPORTED)
    with pytest.raises(Refused, match="no report"):
        mark_support(scripted.home, bad.run_id, "f1", Support.SUPPORTED)
    with pytest.raises(BadInput, match="no workflow run"):
        mark_support(scripted.home, "../x", "f1", Support.SUPPORTED)


def test_markup_from_a_source_or_a_model_stays_text(scripted):
    from markdown_it import MarkdownIt

    markup = "<img src=x> [a](b) **c** `d` _e_ &amp;"
    (scripted.workspace / "beta.md").write_text(f"# {markup}\n\nBeta is {markup}")
    scripted.facts["Beta is"] = [fact("p2", markup)]
    scripted.report = report(title=markup, conclusions=[finding(f"1. x\n# {markup}", "e1", "e3")])

    outcome = scripted.run()

    for page in (outcome.run.outputs[2].read_text(), MarkdownIt().render(outcome.markdown)):
        assert "<h1" in page
        assert "&lt;img src=x&gt; [a](b) **c** `d` _e_ &amp;amp;</h1>" in page
        assert not any(tag in page for tag in ("<img", "<a ", "<code", "<ol"))


def test_a_secret_in_a_material_reaches_neither_the_model_nor_the_records(scripted):
    scripted.home.secrets_file.write_text("LAB=hunter2-hunter2\n")
    (scripted.workspace / "beta.md").write_text(
        "# Beta\n\nKey hunter2-hunter2. Beta is free of charge."
    )

    run = scripted.run().run

    assert run.status == "succeeded"
    written = [path.read_text() for path in run.outputs[0].parent.iterdir()]
    assert not any(
        "hunter2" in text for text in written + [r.text for r in scripted.model.requests]
    )
