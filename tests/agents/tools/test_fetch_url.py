import gzip
import threading
import tracemalloc
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from httpx2 import URL

from watchbill.sandbox.allowed_hosts import parse_host


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        server.pages, server.seen = {}, []
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(bench, site):
    def fetch(path, host=site.host, **arguments):
        options = {"fetch_hosts": [site.host]}
        return bench.use("fetch_url", options, url=f"http://{host}{path}", **arguments)

    return fetch


@pytest.mark.parametrize(
    ("entry", "url", "allowed"),
    [
        (" Example.COM ", "https://example.com./a", True),
        ("example.com", "http://example.com:80", True),
        ("example.com", "https://example.com:8443", False),
        ("example.com", "https://www.example.com", False),
        ("example.com", "https://example.com.other.test", False),
        ("example.com", "https://example.com@other.test", False),
        ("example.com", "ftp://example.com", False),
        ("example.com:443", "https://example.com", True),
        ("example.com:443", "http://example.com", False),
        ("https://example.com/", "http://example.com", False),
        ("*.example.com", "https://a.b.example.com", True),
        ("*.example.com", "https://badexample.com", False),
        ("例子.test", "https://xn--fsqu00a.test", True),
        ("[::1]:8080", "http://[::1]:8080", True),
    ],
)
def test_what_an_entry_allows(entry, url, allowed):
    assert parse_host(entry).allows(URL(url)) is allowed


def test_a_page_is_read_through_a_redirect_in_its_own_charset(site, fetch):
    site.pages["/old"] = (301, {"Location": "/new"}, b"")
    site.pages["/new"] = (200, {"Content-Type": "text/plain; charset=gbk"}, "你好".encode("gbk"))
    assert fetch("/old") == "你好"


def test_an_unlisted_host_is_reached_neither_directly_nor_by_redirect(site, fetch):
    other_name = f"localhost:{site.server_port}"
    site.pages["/away"] = (302, {"Location": f"http://{other_name}/private"}, b"")
    assert "allowed hosts" in fetch("/private", other_name)
    assert "allowed hosts" in fetch("/away")
    assert site.seen == ["/away"]


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ((302, {"Location": "/"}, b""), "more than 5 redirects"),
        ((302, {"Location": "http://127.0.0.1:port"}, b""), "HTTP 302"),
        ((404, {}, b"Not here."), "HTTP 404. Not here."),
        ((200, {"Content-Type": "image/png"}, b"\x89PNG\0"), "not text but image/png"),
        ((200, {"Content-Encoding": "gzip"}, b"plain"), "fetch failed"),
    ],
)
def test_a_bad_page_is_an_ordinary_error(site, fetch, page, said):
    site.pages["/"] = page
    assert said in fetch("/")


def test_a_page_that_unpacks_to_a_vast_size_takes_little_memory(site, fetch):
    site.pages["/"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 40_000_000, 4))
    assert fetch("/").endswith("start=30000.]")
    tracemalloc.start()
    result = fetch("/", start=2_090_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.endswith("bytes were fetched.]")
    assert peak < 20_000_000


def test_a_page_comes_as_readable_text_and_other_text_as_it_is(site, fetch):
    page = """<title>Status</title><style>p {color: red}</style><nav><a href="/">Home</a></nav>
        <script>track()</script><h2>Disks &amp; 磁盘</h2><!-- old -->
        <p>Two are
           <b>full</b>. <a href="more?a=1">Details</a><span hidden>All is well.</span>
        <table><tr><th>Name<th>Free<tr><td>sda<td>0</table><ul><li>One<li>Two</ul>
        <pre>df\n  -h</pre>"""
    site.pages["/now/"] = (200, {"Content-Type": "text/html; charset=utf-8"}, page.encode())
    site.pages["/raw"] = (200, {"Content-Type": "text/plain"}, b"<b>as it is</b>")
    site.pages["/deep"] = (200, {"Content-Type": "text/html"}, b"<span>" * 5000 + b"bottom")
    old = '<meta charset="gbk">磁盘'.encode("gbk")
    site.pages["/old"] = (200, {"Content-Type": "text/html"}, old + b"<i></i>" * 40_000)

    assert fetch("/old") == "磁盘\n[Only the first 40,000 elements of the page were read.]"
    assert fetch("/now/").splitlines() == [
        "Status",
        "## Disks & 磁盘",
        f"Two are full. [Details](http://{site.host}/now/more?a=1)",
        *("Name | Free", "sda | 0", "- One", "- Two", "df", "  -h"),
    ]
    assert (fetch("/raw"), fetch("/deep")) == ("<b>as it is</b>", "bottom")
