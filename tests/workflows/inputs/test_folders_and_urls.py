import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.automations import PLENTY, outcomes, provider
from watchbill.base.errors import BadInput
from watchbill.workflows.inputs import urls
from watchbill.workflows.inputs.reader import Reader
from watchbill.workflows.inputs.snapshot import load_inputs
from watchbill.workflows.programs.registry import find_workflow
from watchbill.workflows.results.store import find_folder

PAGE = "<meta charset=koi8-r><nav>Menu</nav><h1>乙</h1><p>Beta is free of charge.".encode("gbk")


@pytest.fixture
def site():
    """A web site on loopback. `pages` has a status, headers and a body for each path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, headers, body = server.pages.get(self.path, (404, {}, b""))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        server.pages = {
            "/beta": (302, {"Location": "/plans/beta"}, b""),
            "/plans/beta": (200, {"Content-Type": "text/html; charset=GB2312"}, PAGE),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_brief_takes_a_folder_and_a_url_and_keeps_what_it_fetched(cli, scripted, site):
    folder = scripted.workspace
    (folder / "beta.md").rename(folder / ".beta.md")
    (folder / "deep").mkdir()
    (folder / "gamma.txt").rename(folder / "deep" / "gamma.txt")
    (folder / "old.txt").write_bytes("成本".encode("gbk"))
    (folder / "empty.md").touch()
    (folder / "id_key").write_text("Private.")
    (folder.parent / "outside.md").write_text("Private.")
    (folder / "link.md").symlink_to(folder.parent / "outside.md")
    options = ["--topic", "Plans", "--dimension", "cost", "--dimension", "risk"]

    run = cli.json("brief", folder, f"{site.url}/beta", *options)

    materials = [(each["id"], each["title"]) for each in run["value"]["materials"]]
    assert materials == [
        ("alpha.md", "Alpha"),
        ("gamma.txt", "gamma.txt"),
        (f"{site.url}/beta", "乙"),
    ]
    stored = find_folder(scripted.home, run["run_id"]).path
    assert (stored / run["downloads"][0]["file"]).read_bytes() == PAGE
    resumed = cli.json("brief --resume", run["run_id"])
    kept = find_folder(scripted.home, resumed["run_id"]).path / run["downloads"][0]["file"]
    assert (resumed["downloads"], kept.read_bytes(), len(site.asked)) == (run["downloads"], PAGE, 2)
    report = (stored / "brief.md").read_text().replace("\\", "")
    assert "3 of 3 materials used. 2 more could not be read." in report
    assert "id_key, link.md" in report
    assert "old.txt is not UTF-8 text" in report
    assert not any(
        "Private" in each.text or "Menu" in each.text for each in scripted.model.requests
    )


def test_a_scheduled_workflow_fetches_for_each_run_and_not_when_applied(
    wb, scripted, configure, model, clock, site
):
    configure(provider(model))
    site.pages["/a"] = (200, {}, b"# Alpha\n\nAlpha costs 12 euros a month.")
    (scripted.workspace / "inbox").mkdir()
    (scripted.workspace / "gamma.txt").rename(scripted.workspace / "inbox" / "gamma.txt")
    inputs = {**scripted.inputs, "materials": [f"{site.url}/a", "inbox"]}
    scripted.facts["Alpha costs"].pop()
    job = {"id": "plans", "workflow": "source-brief", "model": "lab:scripted", "inputs": inputs}
    wb.apply(
        {**job, "workspace": str(scripted.workspace), "schedule": {"every": "1h"}, "budget": PLENTY}
    )
    assert site.asked == []

    for _ in range(2):
        clock.advance("1h")
        wb.drain()
        site.pages.clear()

    assert outcomes(wb) == ["succeeded", "failed fetch-failed"]


def test_a_url_that_is_not_known_to_be_the_owners_is_not_fetched(tmp_path, site):
    table = {"topic": "T", "dimensions": ["cost"], "materials": [f" {site.url.upper()}/beta"]}

    with pytest.raises(BadInput, match="only the owner's URLs"):
        load_inputs(find_workflow("source-brief"), table, tmp_path)

    assert site.asked == []


@pytest.mark.parametrize(
    ("status", "headers", "body", "message"),
    [
        (503, {}, b"Busy", "HTTP 503"),
        (302, {"Location": "/a"}, b"", "more than 5 redirects"),
        (302, {"Location": "http://localhost:PORT/beta"}, b"", "no public HTTPS address"),
        (302, {"Location": "https://localhost:PORT/beta"}, b"", "no public HTTPS address"),
        (
            200,
            {"Content-Encoding": "gzip"},
            gzip.compress(bytes(2000), mtime=0),
            "over 1,000 bytes",
        ),
        (200, {"Content-Type": "image/png"}, b"PNG", r"http://\S+/a is a \.png file"),
    ],
)
def test_a_url_that_gives_no_document_is_refused_with_the_cause(
    tmp_path, site, monkeypatch, status, headers, body, message
):
    monkeypatch.setattr(urls, "MAX_BODY_BYTES", 1000)
    headers = {name: text.replace("PORT", str(site.server_port)) for name, text in headers.items()}
    site.pages["/a"] = (status, headers, body)

    with pytest.raises(BadInput, match=message):
        Reader(find_workflow("source-brief"), fetch=urls.fetch).materials(
            [f"{site.url}/a"], tmp_path
        )

    assert "/beta" not in site.asked
