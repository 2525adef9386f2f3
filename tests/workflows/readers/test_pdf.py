import textwrap

import pytest

from tests.workflows.readers.made import lines, new_pdf, read, write_pdf, write_raw_pdf
from watchbill.workflows import locate_quote
from watchbill.workflows.readers.pdf_paragraphs import paragraphs
from watchbill.workflows.readers.pdf_phrases import Phrase

ROWS = [("Region", "Note", "Rate"), ("North", "", "8.9"), ("South", "revised", "5.5")]
ROW_LINES = ["| Region | Note | Rate", "| North | | 8.9", "| South | revised | 5.5"]
LEFT = textwrap.wrap("The pumps of the northern station ran all winter without a stop, " * 4, 45)
RIGHT = textwrap.wrap("while those in the south were cleaned on every second morning, " * 4, 45)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pdf"


def draw_table(pdf, rows, top=100, by_column=False, rules=""):
    """`rules` has "-" between the rows, ":" between the columns, and "|" round them too."""
    cells = [(r, c, text) for r, row in enumerate(rows) for c, text in enumerate(row)]
    for r, c, text in sorted(cells, key=lambda cell: cell[1]) if by_column else cells:
        pdf.text(55 + 150 * c, top + 12 + 16 * r, text)
    right, bottom = 50 + 150 * len(rows[0]), top + 16 * len(rows)
    for y in range(top, bottom + 1, 16) if "-" in rules else (top, bottom) if rules else ():
        pdf.line(50, y, right, y)
    posts = range(50, right + 1, 150)
    for x in posts if "|" in rules else posts[1:-1] if ":" in rules else ():
        pdf.line(x, top, x, bottom)


@pytest.mark.parametrize("rules", ["", "-", "|", "-|", "-:"])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_table_keeps_its_rows_and_its_empty_cells(path, by_column, rules):
    pdf = new_pdf()
    draw_table(pdf, ROWS, by_column=by_column, rules=rules)
    pdf.output(path)

    assert lines(path) == ROW_LINES


def test_a_true_pairing_is_a_quote_and_a_false_one_is_not(path):
    pdf = new_pdf()
    draw_table(pdf, [("North", "8.9"), ("South", "5.5")], by_column=True)
    pdf.output(path)

    text = read(path).text

    assert locate_quote(text, "South 5.5")
    assert locate_quote(text, "| South | 5.5")
    assert not locate_quote(text, "South 8.9")
    assert not locate_quote(text, "8.9 | South")


def test_merged_and_wrapped_cells_stay_with_their_rows(path):
    pdf = new_pdf()
    with pdf.table(width=240, first_row_as_headings=False) as table:
        table.row([{"text": "Site", "rowspan": 2}, {"text": "Cost", "colspan": 2}])
        table.row(["Kind", "Euros"])
        table.row([{"text": "North", "rowspan": 2}, "pumps and all the pipes to them", "12"])
        table.row(["wages", "30"])
    pdf.output(path)

    assert lines(path) == [
        "| Site | Cost | Cost",
        "| Site | Kind | Euros",
        "| North | pumps and all the pipes to them | 12",
        "| North | wages | 30",
    ]


@pytest.mark.parametrize("line_by_line", [False, True])
def test_two_columns_are_read_down_and_a_table_below_them_across(path, line_by_line):
    pdf = new_pdf()
    title = "A title that is so long that it reaches across the gutter between both of the columns"
    pdf.text(50, 60, title)
    placed = [(100 + 12 * n, x, t) for x, c in ((50, LEFT), (300, RIGHT)) for n, t in enumerate(c)]
    for y, x, text in sorted(placed) if line_by_line else placed:
        pdf.text(x, y, text)
    draw_table(pdf, ROWS, top=220)
    pdf.output(path)

    assert lines(path) == [title, *LEFT, *RIGHT, *ROW_LINES]


def test_a_column_of_code_beside_a_column_of_text_is_no_table(path):
    pdf = new_pdf()
    code = [f"x[{number}] = 0;" for number in range(14)]
    text = ["Results", "A.", "B.", "C.", "D.", "E.", "F.", "G.", *RIGHT]
    for x, column in ((50, code), (300, text)):
        for number, line in enumerate(column):
            pdf.text(x, 100 + 12 * number, line)
    pdf.output(path)

    assert lines(path) == [*code, *text]


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_turned_table_reads_as_an_upright_one(path, angle):
    pdf = new_pdf()
    with pdf.rotation(angle, 290, 290):
        draw_table(pdf, ROWS, rules="-|")
    pdf.output(path)

    assert lines(path) == ROW_LINES


def test_a_stamp_and_overprinted_letters_leave_the_lines_whole(path):
    pdf = new_pdf()
    for shift in (0, 0.4):
        pdf.text(50 + shift, 100, "All will be billed in full.")
    with pdf.rotation(45, 60, 130):
        pdf.text(60, 130, "CONFIDENTIAL DRAFT")
    pdf.output(path)

    assert lines(path) == ["All will be billed in full.", "CONFIDENTIAL DRAFT"]


def test_the_values_of_a_form_stand_beside_their_labels(path):
    labels = b"BT /F 10 Tf 50 700 Td (Name:) Tj 0 -20 Td (Insured:) Tj 0 -20 Td (Retired:) Tj ET"
    fields = b"""/Annots[
        <</Subtype/Widget/Parent<</FT/Tx/V<FEFF674E660E>>>/Rect[150 695 300 712]>>
        <</Subtype/Widget/FT/Btn/V/Yes/AS/Yes/Rect[150 677 170 689]>>
        <</Subtype/Widget/FT/Btn/AS/Off/Rect[150 657 170 669]>>
        <</Subtype/Widget/FT/Tx/F 2/V(unseen)/Rect[150 600 300 612]>>]"""
    write_raw_pdf(path, labels, page_keys=fields)

    assert lines(path) == ["| Name: | 李明", "| Insured: | [x]", "| Retired: | [ ]"]


def test_a_scanned_page_is_listed_even_under_a_typed_header(path):
    from PIL import Image

    pdf = new_pdf()
    pdf.text(50, 20, "Annex")
    for _ in range(2):
        pdf.image(Image.new("L", (40, 40)), w=500)
    pdf.output(path)

    assert read(path).unread == [("picture", "page 1"), ("page", "page 2")]


def test_a_double_spaced_paragraph_is_one_paragraph(path):
    write_pdf(path, [["It runs\nOn and on.", "Next."]], leading=28)

    assert read(path).text == "It runs\nOn and on.\n\nNext.\n\n\f"


def test_a_heading_stands_apart_and_a_raised_digit_does_not_join_its_number(path):
    pdf = new_pdf()
    pdf.write_html(
        "<h2>Layout</h2><p>About 10<sup>-2</sup> of 102 cost 12<sup>3</sup> in CO<sub>2</sub>.</p>"
    )
    pdf.output(path)

    assert read(path).text.strip() == "Layout\n\nAbout 10⁻² of 102 cost 12³ in CO2."


def test_the_pieces_of_one_line_are_read_from_left_to_right(path):
    pdf = new_pdf()
    pdf.text(50, 112, "and a third line that is long enough to lie under both.")
    pdf.text(100, 99.7, "the second")
    pdf.text(50, 100, "The first,")
    pdf.output(path)

    assert read(path).text.startswith("The first, the second\nand a third")


def pages_of(path, *pages):
    write_pdf(path, pages)
    return [" ".join(page.split()) for page in read(path).text.split("\f")[:-1]]


OPENING = "It is a log. With the log turned on, the readers of a file do not"


@pytest.mark.parametrize("rest", ["block its writers.", "SQLite writers block."])
def test_a_sentence_stays_whole_across_a_page_number_and_a_running_head(path, rest):
    pages = pages_of(path, ["Manual", OPENING, "1"], ["Manual", f"{rest} Writers take turns.", "2"])

    assert pages == [f"Manual {OPENING} {rest} 1", "Manual Writers take turns. 2"]


def test_a_sentence_passes_a_footnote_and_leaves_no_page_empty(path):
    first, second = pages_of(path, [OPENING, "1 See the manual."], ["block its writers."])

    assert first == "It is a log. 1 See the manual."
    assert second == "With the log turned on, the readers of a file do not block its writers."


@pytest.mark.parametrize("heading", ["Results", "2.1. Results", "open_file"])
def test_a_heading_on_a_new_page_ends_no_sentence(path, heading):
    assert pages_of(path, [OPENING], [heading, "It works."]) == [OPENING, f"{heading} It works."]


def test_a_wrapped_cell_stays_in_its_row_without_rules(path):
    pdf = new_pdf()
    rows = [("Site", "Work", "Euros"), ("North", "new pumps and", "12"), ("", "all the pipes", "")]
    draw_table(pdf, [*rows, ("South", "wages of staff", "30"), ("", "rent", "7")], top=100)
    pdf.output(path)

    assert lines(path) == [
        "| Site | Work | Euros",
        "| North | new pumps and all the pipes | 12",
        "| South | wages of staff | 30",
        "| | rent | 7",
    ]


def test_a_cell_left_hanging_goes_on_in_capitals_and_a_heading_does_not(path):
    pdf = new_pdf()
    rows = [("Body", "Euros"), ("Department of", "12"), ("Energy", ""), ("Town council", "30")]
    draw_table(pdf, [*rows, ("Private firms", ""), ("Pump works", "7")])
    pdf.output(path)

    assert lines(path)[1:4] == [
        "| Department of Energy | 12",
        "| Town council | 30",
        "Private firms",
    ]


def test_a_chinese_cell_goes_on_only_where_it_filled_its_column():
    def line(baseline, *cells):
        return [Phrase(t, x, x + 10 * len(t), baseline, 10, 0) for x, t in cells]

    full = [line(0, (0, "北方泵站及其全部管道"), (125, "12")), line(12, (0, "的维修"))]
    short = [line(24, (0, "工资"), (125, "30")), line(36, (0, "私营企业"))]

    assert "\n".join(paragraphs([full + short])).splitlines() == [
        "| 北方泵站及其全部管道的维修 | 12",
        "| 工资 | 30",
        "私营企业",
    ]
