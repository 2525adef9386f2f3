import pytest

from watchbill.base.errors import BadInput
from watchbill.workflows.inputs.snapshot import load_inputs
from watchbill.workflows.programs.registry import find_workflow


def material(text="Some text.", name="a"):
    return {"id": name, "title": "A", "text": text}


@pytest.fixture
def load(tmp_path):
    def load(workflow="source-brief-strict", **changes):
        table = {"topic": "T", "materials": [material()], "dimensions": ["cost"], **changes}
        return load_inputs(find_workflow(workflow), table, tmp_path)

    return load


def test_defaults_are_filled_and_a_wrapped_paragraph_is_one(load):
    snapshot = load(materials=[material("One\ntwo.\n\nThree.")])

    assert (snapshot["language"], snapshot["minSuccessful"]) == ("the language of the topic", 1)
    assert snapshot["materials"][0]["paragraphs"] == [
        {"id": "p1", "text": "One\ntwo."},
        {"id": "p2", "text": "Three."},
    ]


def test_a_file_as_people_save_it_gives_the_same_snapshot(load, tmp_path):
    (tmp_path / "a.md").write_bytes(b"# A\n\nOne\ntwo.\n")
    clean = load(materials=["a.md"], minSuccessful=1)
    (tmp_path / "a.md").write_bytes(b"\xef\xbb\xbf\r\n# A \r\n \r\n\r\nOne \r\ntwo.")

    assert load(materials=" a.md", topic=" T ", **{"Min-Successful": 1}) == clean


def test_a_pattern_gives_files_in_order_with_distinct_ids(load, tmp_path):
    for folder in ("y", "x"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "notes.md").write_text("Text.")

    materials = load(materials=["*/notes.md", material()])["materials"]

    assert [each["id"] for each in materials] == ["x/notes.md", "y/notes.md", "a"]


def test_a_pattern_takes_a_suffix_in_any_case_and_leaves_what_systems_put_beside(load, tmp_path):
    (tmp_path / ".notes").mkdir()
    for name in ("a.md", "B.MD", "._a.md", "~$a.md", ".notes/c.md"):
        (tmp_path / name).write_text("Text.")

    materials = load(materials=["**/*.md", ".notes/*"])["materials"]

    assert [each["id"] for each in materials] == ["B.MD", "a.md", "c.md"]


@pytest.mark.parametrize("name", ["../secret.md", "link.md", "*.md"])
def test_a_table_cannot_name_a_file_outside_its_workspace(tmp_path, name):
    (tmp_path / "secret.md").write_text("Private.")
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "link.md").symlink_to(tmp_path / "secret.md")
    table = {"topic": "T", "materials": [name], "dimensions": ["cost"]}

    with pytest.raises(BadInput, match="outside the workspace"):
        load_inputs(find_workflow("source-brief"), table, tmp_path / "work")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"materials": [material("字" * 8001)]}, "8,001 characters; the limit is 8,000.*--strict"),
        ({"materials": [material("x" * 6001, n) for n in "abcd"]}, "24,004 characters together"),
        ({"materials": [material(name=n) for n in "abcde"]}, "5 materials; the limit is 4"),
        ({"materials": [f"{n}.pdf" for n in "abcde"]}, "5 materials; the limit is 4.*--strict"),
        ({"materials": []}, "no material"),
        ({"materials": ["*.txt"]}, "No file"),
        ({"materials": [material(), material()]}, "'a' is given 2 times"),
        ({"materials": [material(" \n")]}, "is empty"),
        ({"materials": [{"id": "a", "text": 1}]}, "(?s)materials.0.text.*'title' is a required"),
        ({"dimensions": []}, "0 dimensions"),
        ({"dimensions": list("abcdefg")}, "7 dimensions"),
        ({"dimensions": ["Cost", "cost "]}, "'cost' is given 2 times"),
        ({"dimensions": [" "]}, "dimension is empty"),
        ({"topic": " "}, "topic is empty"),
        ({"topic": "\udcff"}, "not valid Unicode"),
        ({"min_successful": 2}, "from 1 to 1"),
        ({"min_successful": "1"}, r"not of type 'integer'\. Fix"),
        ({"dimension": ["cost"]}, "Did you mean 'dimensions'"),
        ({"workflow": "source-breif"}, "Did you mean 'source-brief'"),
        ({"workflow": "source-brief", "materials": [material("x" * 200_001)]}, "200,001.*--long"),
        ({"workflow": "source-brief-long", "materials": [material("x" * 1_000_001)]}, "1,000,001"),
    ],
)
def test_bad_input_is_refused_with_its_cause(load, changes, message):
    with pytest.raises(BadInput, match=message):
        load(**changes)


@pytest.mark.parametrize(
    ("workflow", "count", "size"), [("source-brief-strict", 3, 8000), ("source-brief", 64, 200_000)]
)
def test_input_at_the_limits_is_taken_whole(load, workflow, count, size):
    materials = [material("😀" * size, str(number)) for number in range(count)]

    snapshot = load(workflow, materials=materials)

    assert [len(each["paragraphs"][0]["text"]) for each in snapshot["materials"]] == [size] * count
