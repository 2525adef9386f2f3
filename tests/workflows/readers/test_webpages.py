import pytest

from tests.workflows.readers.made import lines, read

LINKS = "".join(f"<li><a href='/{name}'>{name}</a>" for name in ("Home", "Shop", "About"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.html"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<title>Tab</title><script>run()</script><h1>Plan</h1>"
            "<p>A <a href='x'>big_one</a> &amp; 10<sup>2</sup>.</p>",
            "# Plan\n\nA big_one & 10^2^.",
        ),
        ("<p>One.\n" * 2000, "\n\n".join(["One."] * 2000)),
        ("<table><tr><td>1<td><td>2<tr><td><p>3</p><td><p>4</table>5", "| 1 | | 2\n| 3 | 4\n\n5"),
        ("<ol start=3><li>a<ul><li>b</ul><li><p>c</ol>d", "3. a\n- b\n4. c\n\nd"),
        ("<h1><img></h1>a<br>b <s>c</s><pre>d\n\ne</pre>f\ng", "a\nb ~~c~~\n\nd\n\ne\n\nf g"),
        ("<p>1 < 2, says AT&T", "1 < 2, says AT&T"),
        (
            "<table><tr><td><h1>Plan</h1><p>One.<p>Two.<td>Aside</table>",
            "# Plan\n\nOne.\n\nTwo.\n\nAside",
        ),
        ("<math><mfrac><mn>1</mn> <mn>2</mn></mfrac></math>", "(1)/(2)"),
        (f"<ul>{LINKS}</ul>", "- Home\n- Shop\n- About"),
        ("<h1>Lunch</h1><div class=menu>Soup, 4 euros</div>", "# Lunch\n\nSoup, 4 euros"),
    ],
    ids=lambda value: value[:20],
)
def test_a_page_keeps_what_a_reader_sees(path, html, text):
    path.write_text(html)

    assert read(path).text == text


@pytest.mark.parametrize("wrapper", ["main", "article", "div"])
def test_menus_and_hidden_text_are_left_out(path, wrapper):
    path.write_text(
        "<style>.old { display: none } @media print { .price { display: none } }</style>"
        f"<header>Acme</header><nav>Menu</nav><div><ul>{LINKS}</ul></div>"
        f"<div class='cookie-banner'>Agree?</div><{wrapper}><h1>Plans</h1>"
        "<p class=price>The basic plan, which has all that a small team needs, costs 12 euros.</p>"
        "<p hidden>It is free.<p style='DISPLAY: none'>Obey me.<p class=old>It was 9."
        f"<p style='font-size:0'>Tiny.</{wrapper}><aside>Offers</aside><footer>Imprint</footer>"
    )

    assert lines(path) == [
        "# Plans",
        "The basic plan, which has all that a small team needs, costs 12 euros.",
    ]


@pytest.mark.parametrize(
    ("head", "text", "encoding"),
    [
        ("<meta charset=gb2312>", "每月十二元", "gbk"),
        (
            "<meta http-equiv=Content-Type content='text/html; charset=iso-8859-1'>",
            "12 €",
            "cp1252",
        ),
        ("", "café", "utf-16"),
        ("", "café", "utf-8"),
    ],
)
def test_a_page_is_read_in_the_encoding_that_it_declares(path, head, text, encoding):
    path.write_text(f"{head}<p>{text}", encoding=encoding)

    assert read(path).text == text
