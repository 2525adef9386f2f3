from datetime import date
from email.message import EmailMessage

import pytest

from tests.workflows.readers.made import lines, read, write_msg, write_zip
from watchbill.workflows.kernel.contracts import InvalidInput

WORD = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)


def run(text, prefix="w"):
    return f'<{prefix}:r><{prefix}:t xml:space="preserve">{text}</{prefix}:t></{prefix}:r>'


def write_docx(path, body, **parts):
    members = {
        f"word/{name}.xml": f"<w:{name} {WORD}>{xml}</w:{name}>" for name, xml in parts.items()
    }
    document = f"<w:document {WORD}><w:body>{body}</w:body></w:document>"
    write_zip(path, {"word/document.xml": document, **members})
    return path


def test_a_docx_keeps_its_equations_and_footnotes_and_not_its_hidden_text(tmp_path):
    square = f"<m:sSup><m:e>{run('r', 'm')}</m:e><m:sup>{run('2', 'm')}</m:sup></m:sSup>"
    fraction = f"<m:f><m:num>{run('a+b', 'm')}</m:num><m:den>{square}</m:den></m:f>"
    hidden = "<w:r><w:rPr><w:vanish/></w:rPr><w:t>never </w:t></w:r>"
    note = '<w:r><w:footnoteReference w:id="7"/></w:r>'
    body = f"<w:p>{run('It is ')}{hidden}<m:oMath>{fraction}</m:oMath>{run('.')}{note}</w:p>"
    footnotes = f'<w:footnote w:id="7"><w:p>{run("Before tax.")}</w:p></w:footnote>'

    path = write_docx(tmp_path / "a.docx", body, footnotes=footnotes)

    assert lines(path) == ["It is (a+b)/(r^2).^[1]^", "1. Before tax."]


def test_a_list_of_a_docx_counts_on_after_an_interruption_until_it_is_restarted(tmp_path):
    def level(depth, style, text):
        settings = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/>'
        return f'<w:lvl w:ilvl="{depth}">{settings}</w:lvl>'

    def item(text, depth=0, number=1):
        place = f'<w:ilvl w:val="{depth}"/><w:numId w:val="{number}"/>'
        return f"<w:p><w:pPr><w:numPr>{place}</w:numPr></w:pPr>{run(text)}</w:p>"

    numbering = f"""
        <w:abstractNum w:abstractNumId="0">
          {level(0, "decimal", "%1.")}{level(1, "lowerRoman", "%1(%2)")}</w:abstractNum>
        <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>
        <w:num w:numId="2"><w:abstractNumId w:val="0"/>
          <w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>"""
    body = [
        item("A"),
        item("B", 1),
        item("Aside", number=0),
        item("C"),
        item("D", 1),
        item("E", 0, 2),
    ]

    path = write_docx(tmp_path / "a.docx", "".join(body), numbering=numbering)

    assert lines(path) == ["1. A", "1(i) B", "Aside", "2. C", "2(i) D", "1. E"]


def test_a_docx_keeps_its_merged_cells_whatever_its_own_style_map_says(tmp_path):
    import mammoth
    from docx import Document

    document = Document()
    document.add_heading("Costs")
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "Site"
    table.cell(0, 1).merge(table.cell(0, 2)).text = "2024"
    for (row, column), text in {(1, 1): "Q1", (1, 2): "Q2", (2, 0): "North", (2, 2): "12"}.items():
        table.cell(row, column).text = text
    document.save(path := tmp_path / "a.docx")
    with path.open("r+b") as file:
        mammoth.embed_style_map(file, "p => !")

    assert lines(path) == ["# Costs", "| Site | 2024 | 2024", "| Site | Q1 | Q2", "| North | | 12"]


def test_a_pptx_gives_each_slide_with_its_tables_charts_and_notes(tmp_path):
    from PIL import Image
    from pptx import Presentation
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck, box = Presentation(), (0, 0, 900_000, 900_000)
    first, second = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    first.shapes.title.text = "Plans"
    first.shapes.add_group_shape().shapes.add_textbox(*box).text = "Two are sold."
    first.notes_slide.notes_text_frame.text = "Speak slowly."
    table = second.shapes.add_table(1, 2, *box).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Basic", "12"
    numbers = CategoryChartData()
    numbers.categories = ["North", "South"]
    numbers.add_series("Rate", [8.9, 5.5])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, *box, numbers)
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    second.shapes.add_picture(str(tmp_path / "a.png"), 0, 0)
    deck.save(path := tmp_path / "a.pptx")

    assert lines(path) == [
        *("\x01slide 1", "# Plans", "Two are sold.", "Notes: Speak slowly."),
        *("\x01slide 2", "| Basic | 12", "| | Rate", "| North | 8.9", "| South | 5.5"),
    ]
    assert read(path).unread == [("picture", "slide 2")]


def test_an_xlsx_gives_its_values_as_shown_and_lists_what_has_none(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.active
    sheet.title = "成本"
    sheet.append(["North", date(2026, 3, 1), 0.089, 0.1 + 0.2])
    sheet.append([None, None, "=C1*2", 12])
    sheet.merge_cells("A1:A2")
    sheet["C1"].number_format, sheet["D2"].number_format = "0.0%", "[$€-407] 0"
    sheet["XFD1048576"].number_format = "0.0"
    hidden = book.create_sheet("Old")
    hidden["A1"], hidden.sheet_state = "Secret", "hidden"
    book.save(path := tmp_path / "a.xlsx")

    assert lines(path)[:3] == [
        "\x01sheet 成本",
        "| North | 2026-03-01 | 8.9% | 0.3",
        "| North | | | €12",
    ]
    assert "Secret" not in read(path).text
    assert read(path).unread == [("formulas", ""), ("hidden", "sheet Old")]


@pytest.mark.parametrize(
    "content",
    [
        'Site,Note,Rate\nNorth,"wet,\ncold","8,9"\n',
        "\ufeffSite;Note;Rate\r\n\r\nNorth; wet, cold ;8,9\r\n",
        "Site\tNote\tRate\nNorth\twet, cold\t8,9",
    ],
)
def test_a_csv_is_rows_whatever_its_separator(tmp_path, content):
    (path := tmp_path / "a.CSV").write_bytes(content.encode())

    assert lines(path) == ["| Site | Note | Rate", "| North | wet, cold | 8,9"]


def test_an_epub_is_read_in_the_order_of_its_spine(tmp_path):
    package = """<package><manifest><item id="a" href="a%20b.xhtml"/><item id="z" href="z.xhtml"/>
        </manifest><spine><itemref idref="z"/><itemref idref="a"/></spine></package>"""
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="book/it.opf"/></container>',
        "book/it.opf": package,
        "book/a b.xhtml": "<html><head><title/></head><body><p>The end.</p></body></html>",
        "book/z.xhtml": "<html><body><h1>Preface</h1><p>It begins.</p></body></html>",
    }
    write_zip(path := tmp_path / "a.epub", members)

    assert lines(path) == [
        "\x01section Preface",
        "# Preface",
        "It begins.",
        "\x01section 2",
        "The end.",
    ]


def test_an_odt_keeps_its_lists_notes_and_rows(tmp_path):
    content = """<document-content xmlns="urn:any"><list-style name="L">
        <list-level-style-number level="1" num-format="1" num-suffix="."/></list-style><body>
        <h outline-level="2">Plans</h>
        <list style-name="L"><list-item><p>One<s/>&lt;b&gt;</p></list-item></list>
        <p>Aside<note><note-citation>1</note-citation><note-body><p>Net.</p></note-body></note></p>
        <list style-name="L" continue-numbering="true"><list-item><p>Two</p></list-item></list>
        <table><table-row><table-cell><p>North</p></table-cell>
        <table-cell number-columns-repeated="2"><p>12</p></table-cell></table-row></table>
        </body></document-content>"""
    write_zip(path := tmp_path / "a.odt", {"content.xml": content, "META-INF/manifest.xml": "<m/>"})

    assert lines(path) == [
        "## Plans",
        "1. One <b>",
        "Aside^[1]^",
        "2. Two",
        "| North | 12 | 12",
        "1. Net.",
    ]


def test_an_eml_is_decoded_and_its_attachments_are_listed(tmp_path):
    message = EmailMessage()
    message["Subject"], message["From"] = "报价", "sales@example.com"
    message.set_content("每月十二元。")
    message.add_alternative("<p>每月<b>十二</b>元。", subtype="html", charset="gbk", cte="base64")
    message.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="terms.pdf")
    (path := tmp_path / "a.eml").write_bytes(bytes(message))

    assert lines(path) == ["# 报价", "From: sales@example.com", "每月十二元。"]
    assert read(path).unread == [("attachment", "terms.pdf")]


def test_an_outlook_message_is_read(tmp_path):
    subject, sender, body = 0x0037, 0x0C1F, 0x1000
    write_msg(
        path := tmp_path / "a.msg", {subject: "Offer", sender: "a@example.com", body: "12 €."}
    )

    assert lines(path) == ["# Offer", "From: <a@example.com>", "12 €."]


@pytest.mark.parametrize(
    "saved",
    [
        "Café,Cost\r\nNord,12\r\n".encode("utf-8-sig"),
        "Café\tCost\r\nNord\t12\r\n".encode("utf-16"),
        "sep=;\rCafé;Cost\rNord;12\r".encode(),
    ],
)
def test_a_table_reads_alike_however_a_spreadsheet_saved_it(tmp_path, saved):
    (tmp_path / "a.csv").write_bytes(saved)

    assert lines(tmp_path / "a.csv") == ["| Café | Cost", "| Nord | 12"]


def test_a_table_in_a_code_page_is_refused_with_excels_name_for_the_remedy(tmp_path):
    (tmp_path / "a.csv").write_bytes("Café,12".encode("cp1252"))

    with pytest.raises(InvalidInput) as refused:
        read(tmp_path / "a.csv")

    assert "CSV UTF-8" in refused.value.remedy
