import sys

import pytest

from tests.workflows.scripted import fact
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.workflows.inputs.files import Reader
from watchbill.workflows.programs.registry import find_workflow


def read_document(path):
    return Reader(find_workflow("source-brief")).text(path)


def write_pdf(path, pages, password=None, leading=5):
    """Each page is a list of paragraphs, or None for a picture."""
    from fpdf import FPDF
    from PIL import Image

    pdf = FPDF()
    pdf.set_font("Helvetica", size=11)
    if password:
        pdf.set_encryption(owner_password=password, user_password=password)
    for paragraphs in pages:
        pdf.add_page()
        if paragraphs is None:
            pdf.image(Image.new("L", (40, 40)))
        for paragraph in paragraphs or ():
            pdf.multi_cell(0, leading, paragraph, align="L")
            pdf.ln(8)
    pdf.output(path)


def test_a_citation_of_a_pdf_gives_the_page_and_a_scanned_page_is_reported(scripted):
    write_pdf(scripted.workspace / "a.PDF", [["Preface."], None, ["Alpha costs 12 euros a month."]])
    scripted.inputs["materials"] = ["a.PDF"]
    scripted.facts["Alpha costs"].pop()

    outcome = scripted.run()

    assert "(a.PDF, page 3)" in outcome.markdown
    assert "No text could be read on page 2" in outcome.markdown


def test_a_double_spaced_paragraph_of_a_pdf_is_one_paragraph(tmp_path):
    write_pdf(tmp_path / "a.pdf", [["It runs\nOn and on.", "Next."]], leading=10)

    assert read_document(tmp_path / "a.pdf") == "It runs\nOn and on.\n\nNext.\n\n\f"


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
    scripted.inputs["materials"] = ["*.pdf"]

    run = scripted.run(workflow="source-brief-long").run

    assert run.status == "succeeded"
    assert [each["page"] for each in run.value["evidence"]] == [17, 17, 17]
    assert [len(each["rejected"]) for each in run.value["materials"]] == [1, 1, 1]


def test_a_docx_is_quoted_without_its_formatting(scripted):
    from docx import Document

    document = Document()
    document.add_heading("Alpha plan")
    paragraph = document.add_paragraph("Alpha costs ")
    paragraph.add_run("12 euros").bold = True
    paragraph.add_run(" a month.")
    document.add_paragraph("It worked in three test cases.")
    document.save(scripted.workspace / "a.docx")
    scripted.inputs["materials"] = ["a.docx"]

    run = scripted.run(workflow="source-brief-long").run

    (material,) = run.value["materials"]
    assert (run.status, material["title"], material["rejected"]) == ("succeeded", "Alpha plan", [])


def test_html_keeps_what_a_reader_sees(tmp_path):
    (tmp_path / "a.html").write_text(
        "<title>Tab</title><style>p {}</style><script>run()</script><h1>Plan</h1>"
        "<p>A <a href='x'>big_one</a> &amp; 10<sup>2</sup>.</p>"
        "<table><tr><td>Cost</td><td>12</td></tr></table>"
    )

    text = read_document(tmp_path / "a.html")

    assert text == "# Plan\n\nA big_one & 10^2^.\n\n| Cost | 12"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One.\n" * 2000, "\n\n".join(["One."] * 2000)),
        ("<table><tr><td>1<td><td>2<tr><td><p>3</p><td><p>4</table>5", "| 1 | | 2\n| 3 | 4\n\n5"),
        ("<ol start=3><li>a<ul><li>b</ul><li><p>c</ol>d", "3. a\n- b\n4. c\n\nd"),
        ("<h1><img></h1>a<br>b <s>c</s><pre>d\n\ne</pre>f\ng", "a\nb ~~c~~\n\nd\n\ne\n\nf g"),
        ("<p>1 < 2, says AT&T", "1 < 2, says AT&T"),
    ],
    ids=["paragraphs", "cells", "items", "lines", "last text"],
)
def test_html_may_leave_out_its_end_tags(tmp_path, html, text):
    (tmp_path / "a.html").write_text(html)

    assert read_document(tmp_path / "a.html") == text


def test_a_raised_digit_of_a_pdf_does_not_join_its_number(tmp_path):
    from fpdf import FPDF

    pdf = FPDF()
    pdf.add_page()
    pdf.write_html("<p>About 10<sup>-2</sup> of 102 cost 12<sup>3</sup> in CO<sub>2</sub>.</p>")
    pdf.output(tmp_path / "a.pdf")

    assert read_document(tmp_path / "a.pdf").strip() == "About 10⁻² of 102 cost 12³ in CO2."


def test_a_heading_of_a_pdf_does_not_run_into_its_first_sentence(tmp_path):
    from fpdf import FPDF

    pdf = FPDF()
    pdf.add_page()
    pdf.write_html("<h2>Layout</h2><br><p>There are two requirements.</p>")
    pdf.output(tmp_path / "a.pdf")

    assert read_document(tmp_path / "a.pdf").startswith("Layout\n\nThere are two")


def test_the_pieces_of_one_line_of_a_pdf_are_read_from_left_to_right(tmp_path):
    from fpdf import FPDF

    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("Helvetica", size=11)
    pdf.text(10, 24, "and a third line that is long enough to lie under both.")
    pdf.text(45, 19.9, "the second")
    pdf.text(10, 20, "The first,")
    pdf.output(tmp_path / "a.pdf")

    assert read_document(tmp_path / "a.pdf").startswith("The first,\nthe second\nand a third")


def test_a_docx_cannot_hide_its_text_with_a_style_map(tmp_path):
    import mammoth
    from docx import Document

    document = Document()
    document.add_paragraph("It costs 12 euros.")
    document.save(tmp_path / "a.docx")
    with (tmp_path / "a.docx").open("r+b") as file:
        mammoth.embed_style_map(file, "p => !")

    assert read_document(tmp_path / "a.docx") == "It costs 12 euros."


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.txt", b"", "empty-file"),
        ("a.md", b"\xef\xbb\xbf \r\n", "empty-file"),
        ("a.pdf", b"", "empty-file"),
        ("a.docx", b"", "empty-file"),
        ("a.txt", "成本".encode("gbk"), "not-utf-8"),
        ("a.txt", "cost".encode("utf-16-le"), "not-utf-8"),
        ("a.html", "café".encode("latin-1"), "not-utf-8"),
        ("a.RTF", rb"{\rtf1\ansi Text.}", "unknown-format"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "unknown-format"),
        ("a.txt", lambda path: path.write_bytes(b"x" * (10 * 2**20 + 1)), "file-too-large"),
        ("a.html", b"<p>Text.<!-- More.", "damaged-file"),
        ("a.html", b"Text." + b"<a " * 2000, "damaged-file"),
        ("a.pdf", b"Not a PDF.", "damaged-file"),
        ("a.docx", b"Not a ZIP.", "damaged-file"),
        ("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "encrypted-file"),
        ("a.pdf", lambda path: write_pdf(path, [None]), "scanned-file"),
        ("a.pdf", lambda path: write_pdf(path, [["Text."]], "sesame"), "encrypted-file"),
        ("a.pdf", lambda path: None, "unreadable-file"),
        ("a.md", lambda path: path.mkdir(), "unreadable-file"),
    ],
)
def test_an_unusable_file_is_refused_by_name_and_cause(tmp_path, name, content, code):
    path = tmp_path / name
    content(path) if callable(content) else path.write_bytes(content)

    with pytest.raises(BadInput, match=name) as refusal:
        read_document(path)

    assert refusal.value.code == code


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pdfminer.high_level", None)
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7")

    with pytest.raises(WatchbillError, match=r"pip install .*\[documents\]"):
        read_document(tmp_path / "a.pdf")
