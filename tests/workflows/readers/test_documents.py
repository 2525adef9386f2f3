import zlib

import pytest

from tests.workflows.readers.made import read, write_pdf, write_raw_pdf, write_zip
from tests.workflows.scripted import fact
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.workflows.inputs import reading_process
from watchbill.workflows.inputs.reader import Reader
from watchbill.workflows.kernel.contracts import InvalidInput
from watchbill.workflows.programs.registry import find_workflow


@pytest.mark.slow
def test_a_citation_gives_the_page_slide_or_sheet_and_what_was_not_read_is_listed(scripted):
    from openpyxl import Workbook
    from pptx import Presentation

    write_pdf(scripted.workspace / "a.PDF", [["Preface."], None, ["Alpha costs 12 euros a month."]])
    scripted.facts["Alpha costs"].pop()
    deck = Presentation()
    for title in ("Plans", "Beta is free of charge."):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    deck.save(scripted.workspace / "b.pptx")
    book = Workbook()
    book.active.append(["Gamma costs 1,200 euros a year.", "=1+1"])
    book.active.title = "Costs"
    book.save(scripted.workspace / "c.xlsx")
    scripted.inputs["materials"] = ["a.PDF", "b.pptx", "c.xlsx"]

    outcome = scripted.run()

    for report in (outcome.markdown, outcome.run.outputs[-1].read_text()):
        for place in ("page 3", "slide 2", "sheet Costs"):
            assert place in report
        assert report.count("No text could be read") == 1
        assert "Some formulas have no saved result" in report
    assert [each.kind for each in outcome.run.unread] == ["page", "formulas"]


@pytest.mark.slow
def test_three_pdfs_of_twenty_pages_work_with_the_long_workflow(scripted):
    filler = "The committee met again and noted that the work was going on as planned. " * 6
    scripted.facts = {}
    for name in ("North", "South", "West"):
        claim = f"{name} costs 12 euros a month."
        pages = [[filler] * 6 for _ in range(20)]
        pages[16][0] = claim
        write_pdf(scripted.workspace / f"{name}.pdf", pages)
        scripted.facts[claim] = [fact("p97", claim), fact("p2", "An invented quote.")]
    scripted.facts[filler[:40]] = []  # For the parts that hold no claim.
    scripted.inputs["materials"] = ["*.pdf"]

    run = scripted.run(workflow="source-brief-long").run

    assert run.status == "succeeded"
    assert [each["page"] for each in run.value["evidence"]] == [17, 17, 17]
    assert [len(each["rejected"]) for each in run.value["materials"]] == [1, 1, 1]


def test_a_document_cannot_name_its_own_places(tmp_path):
    (tmp_path / "a.txt").write_text("\x01slide 9\n\nText.")

    assert "\x01" not in read(tmp_path / "a.txt").text


def zipped(**members):
    return lambda path: write_zip(path, {f"word/{k}.xml": v() for k, v in members.items()})


def merged_without_end(path):
    write_zip(path, {"xl/worksheets/sheet1.xml": '<mergeCell ref="A1:XFD1048576"/>'})


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.txt", b"", "empty-file"),
        ("a.md", b"\xef\xbb\xbf \r\n", "empty-file"),
        ("a.pdf", b"", "empty-file"),
        ("a.docx", b"", "empty-file"),
        ("a.txt", "成本".encode("gbk"), "not-utf-8"),
        ("a.txt", "cost".encode("utf-16-le"), "not-utf-8"),
        ("a.html", "<p>café au lait".encode("latin-1"), "not-utf-8"),
        ("a.RTF", rb"{\rtf1\ansi Text.}", "unknown-format"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "unknown-format"),
        ("a.txt", lambda path: path.write_bytes(b"x" * (10 * 2**20 + 1)), "file-too-large"),
        ("a.html", lambda path: path.write_text("<div>" * 300 + "Text."), "file-too-large"),
        ("a.html", lambda path: path.write_text("<div>" * 500_000), "file-too-large"),
        ("a.docx", zipped(document=lambda: bytes(51 * 2**20)), "file-too-large"),
        ("a.docx", zipped(document=lambda: "<a>" * 300 + "</a>" * 300), "damaged-file"),
        ("a.xlsx", merged_without_end, "file-too-large"),
        ("a.pdf", b"Not a PDF.", "damaged-file"),
        ("a.docx", b"Not a ZIP.", "damaged-file"),
        ("a.msg", b"Not from Outlook.", "damaged-file"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "encrypted-file"),
        ("a.eml", b"Content-Type: multipart/encrypted\n\n...", "encrypted-file"),
        ("a.pdf", lambda path: write_pdf(path, [None]), "scanned-file"),
        ("a.pdf", lambda path: write_pdf(path, [["Text."]], "sesame"), "encrypted-file"),
        ("a.pdf", lambda path: None, "unreadable-file"),
        ("a.md", lambda path: path.mkdir(), "unreadable-file"),
    ],
)
def test_an_unusable_file_is_refused_by_name_and_cause(tmp_path, name, content, code):
    path = tmp_path / name
    content(path) if callable(content) else path.write_bytes(content)

    with pytest.raises(InvalidInput, match=name) as refusal:
        read(path)

    assert refusal.value.code == code


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("MAX_MEMORY_BYTES", 200 * 2**20, (b" ", 300 * 2**20)),
        ("MAX_CPU_SECONDS", 2, (b"q Q ", 10**7)),
    ],
)
def test_a_file_that_exhausts_the_parser_is_refused_and_the_next_is_read(
    tmp_path, monkeypatch, limit, value, content
):
    monkeypatch.setattr(reading_process, limit, value)
    write_raw_pdf(
        tmp_path / "a.pdf", zlib.compress(content[0] * content[1], 1), b"/Filter/FlateDecode"
    )
    (tmp_path / "b.html").write_text("<p>Text.")
    reader = Reader(find_workflow("source-brief"))

    ((material,),) = reader.materials(["."], tmp_path)

    assert material["text"] == "Text."
    assert "a.pdf could not be read within" in reader.notes.unread[0].where
    with pytest.raises(BadInput, match="could not be read within"):
        reader.text(tmp_path / "a.pdf")


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    (tmp_path / "pdfminer.py").write_text("raise ModuleNotFoundError")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7")

    with pytest.raises(WatchbillError, match=r"pip install .*\[documents\]"):
        Reader(find_workflow("source-brief")).text(tmp_path / "a.pdf")
