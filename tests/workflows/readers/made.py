"""Documents that the tests make, and the text that the reader finds in them."""

from zipfile import ZIP_DEFLATED, ZipFile

from watchbill.workflows.readers.documents import read_document


def read(path):
    return read_document(path, 1_000_000)


def lines(path):
    return [line for line in read(path).text.split("\n") if line.strip()]


def new_pdf():
    from fpdf import FPDF

    pdf = FPDF(unit="pt")
    pdf.set_font("Helvetica", size=10)
    pdf.add_page()
    return pdf


def write_pdf(path, pages, password=None, leading=14):
    """Each page is a list of paragraphs, or None for a picture."""
    from PIL import Image

    pdf = new_pdf()
    if password:
        pdf.set_encryption(owner_password=password, user_password=password)
    for number, paragraphs in enumerate(pages):
        if number:
            pdf.add_page()
        if paragraphs is None:
            pdf.image(Image.new("L", (400, 400)))
        for paragraph in paragraphs or ():
            pdf.multi_cell(0, leading, paragraph, align="L")
            pdf.ln(22)
    pdf.output(path)


def write_raw_pdf(path, content, stream_keys=b"", page_keys=b""):
    """One page, with Helvetica as /F, for what no library will write."""
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources%b%b>>"
        % (font, page_keys),
        b"<</Length %d%b>>\nstream\n%b\nendstream" % (len(content), stream_keys, content),
    ]
    data, table = b"%PDF-1.7\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, body in enumerate(objects, start=1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer = b"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(data)
    path.write_bytes(data + table + trailer)


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_msg(path, properties):
    """A compound file with one stream for each text, by its MAPI property id."""
    from struct import pack

    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    texts = {f"{key:04X}001F": text.encode("utf-16-le") for key, text in properties.items()}
    entries = [pack("<IIQ", int(tag, 16), 6, len(data) + 2) for tag, data in texts.items()]
    streams = {f"__substg1.0_{tag}": data for tag, data in texts.items()}
    streams["__properties_version1.0"] = bytes(32) + b"".join(entries)

    def entry(name, kind, sibling, child, start, size):
        named = pack("<64sHBB", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1)
        return named + pack("<3I36xIQ", free, sibling, child, start, size)

    directory, chains, small = b"", [], b""
    for number, (name, data) in enumerate(streams.items(), start=1):
        first, count = len(chains), -(-len(data) // 64)
        sibling = number + 1 if number < len(streams) else free
        directory += entry(name, 2, sibling, free, first, len(data))
        chains += [*range(first + 1, first + count), end]
        small += data.ljust(64 * count, b"\0")
    directory = entry("Root Entry", 5, free, 1, 4, len(small)) + directory

    def table(numbers):
        return pack(f"<{len(numbers)}I", *numbers).ljust(512, b"\xff")

    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + pack("<16x5H10x", 0x3E, 3, 0xFFFE, 9, 6)
    header += pack("<9I", 1, 1, 0, 4096, 3, 1, end, 0, 0)
    sectors = [table([0xFFFFFFFD, 2, end, end, end]), directory.ljust(1024, b"\0"), table(chains)]
    path.write_bytes(header.ljust(512, b"\xff") + b"".join(sectors) + small.ljust(512, b"\0"))
