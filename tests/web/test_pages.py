import re
from datetime import timedelta
from html import unescape

import pytest

from tests.support.automations import agent, message, provider, routine
from tests.support.model_server import call, say
from tests.support.receiver import Receiver
from tests.web import scene
from watchbill.delivery.links import page_of
from watchbill.ledger import duty
from watchbill.web import prose

JARGON = re.compile(r"\b(circuit|occurrence|duty|fence|hash|missing-key|RUN|ID)\b")


def words(response):
    assert response.status_code == 200, response.text
    return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_every_page_of_an_empty_home_says_what_would_be_there(callers):
    browser = callers.browser()

    for path in scene.LISTS:
        page = browser.get(path)
        assert (page.status_code, 'class="empty"' in page.text or path == "/health") == (200, True)
    assert "Start from a recipe" in words(browser.get("/"))


def test_a_list_of_runs_shows_the_part_of_a_cost_that_is_known(wb, model, configure, callers):
    configure(provider(model) + "prices = { m = { input = 1000, output = 2000 } }\n")
    model.script(call(("list_files", {})), say("Done.", usage=None))
    wb.run(agent(tools=["list_files"]))

    assert "$0.020+" in words(callers.browser().get("/runs"))


def test_a_full_home_is_shown_and_every_link_and_read_of_the_api_works(
    wb, home, configure, clock, model, tmp_path, callers, api
):
    clock.jump_to("2027-03-01T04:45:00Z")
    paths = scene.fill(wb, home, configure, clock, model, tmp_path, hours=3)
    browser = callers.browser()
    expected = {
        "/": ["3 things need you", "May the old column go", "missing key", "Two pull requests"],
        paths["automation"]: ["Why it did or did not run", "Scorecard", "3 of 30 runs"],
        paths["stopped-automation"]: ["It is stopped after a failure (missing key)", "Try again"],
        paths["run"]: ["read_file", "news.md", "Two pull requests are open."],
        paths["failed-run"]: ["What went wrong", "PAID_KEY"],
        paths["proposal"]: ["+prompt Draft release notes"],
        paths["runbook"]: ["M1 · verified", "run by Watchbill", "+plan Move the amounts"],
        paths["brief"]: ["“Beta is free of charge.”", "Not in its quotes: 100"],
        "/audit": ["Judge a run Achieved by you", "Call read_file Allowed by digest", "news.md"],
        "/recovery": ["Check that it may run"],
        "/preferences": ["Keep the answer concise."],
        "/goals": ["Renew the certificate."],
    }

    links = set()
    for path in (*scene.LISTS, *paths.values()):
        page = browser.get(path)
        assert [each for each in expected.get(path, []) if each not in words(page)] == [], path
        assert not JARGON.search(words(page)), path
        assert f'<a href="{path}">' not in page.text.partition("<main")[2], path
        links |= set(re.findall(r'(?:href|src)="([^"#]+)"', page.text))
    assert not re.search(r"[0-9a-f]{12}|[a-z]:[a-z]|[{_]\"|granted", words(browser.get("/audit")))
    assert all(link.startswith("/") for link in links)
    for link in links - {*scene.LISTS, *paths.values()}:
        assert browser.get(unescape(link)).status_code == 200, link

    ids = dict(path.split("/")[1:3] for path in paths.values() if path.count("/") > 1)
    for route, methods in api.get("openapi.json").json()["paths"].items():
        path = route.removeprefix("/api/v1/")
        if "get" in methods:
            filled = re.sub(r"{\w+}", ids.get(path.partition("/")[0], ""), path)
            has_no_work = path == "runs/{id}/review"
            answer = api.get(filled, params={"q": "log"})
            assert answer.status_code == (409 if has_no_work else 200), route

    mark = {"csrf": browser.csrf, "support": "unsupported", "back": paths["brief"]}
    assert "Owner: unsupported" in words(
        browser.post(f"{paths['brief']}/findings/f2/mark", data=mark)
    )
    scope = {"workspace": str(tmp_path / "shop"), "preset": "default", "csrf": browser.csrf}
    assert "paused" in words(browser.post("/preferences/pause", data=scope | {"paused": "True"}))
    rolled_back = browser.post("/preferences/roll-back", data=scope | {"key": "verbosity"})
    assert "concise · Rolled back" in words(rolled_back)


def test_an_incident_stops_asking_for_the_owner_once_its_automation_is_paused(wb, clock, callers):
    wb.routine("work")(lambda run: 1 / 0)
    wb.apply(routine())
    clock.advance("1h")
    wb.drain()
    owner = callers.bearer()
    with wb._ledger.write() as tx:
        duty.take(tx, timedelta(minutes=1))

    assert "1 thing needs you" in words(owner.get("/"))
    paused = owner.post("/automations/job/pause", data={"version": 1})
    assert "Nothing needs you" in words(paused)
    assert "job: routine raised" in words(owner.get("/incidents"))


def test_a_blocked_queue_and_failed_deliveries_show_wherever_they_matter(
    wb, home, configure, workspace, callers
):
    configure("")
    paths, owner = scene.make_trouble(wb, home, workspace), callers.bearer()
    (notice,) = (each for each in wb.inbox() if each.kind == "incident")

    for path in ("/", "/incidents", page_of(notice.kind, notice.about, "")):
        shown = words(owner.get(path))
        assert "Work waits for the queue gpu: temporal key Put TEMPORAL_KEY=" in shown, path
        assert "Run again" not in shown
    waiting = words(owner.get(paths["blocked-run"]))
    assert "It waits. Work waits for the queue gpu. Put TEMPORAL_KEY=" in waiting
    for path in ("/automations", paths["blocked-automation"]):
        assert re.search("embeddings ?(message)? Incident", words(owner.get(path))), path
    assert '<a class="onward" href="/deliveries">' in owner.get("/").text
    unsent = words(owner.get("/deliveries"))
    assert "backup-report Given up The receiver refused the message." in unsent
    assert "disk-space Waiting · next try in" in unsent


def test_a_verdict_marks_its_result_as_read_and_a_disagreement_is_shown(wb, callers):
    run, owner = wb.run(message()), callers.bearer()
    verdict = f"/runs/{run.run_id}/verdict"

    owner.post(verdict, data={"verdict": "achieved", "revision": 0})
    stale = owner.post(verdict, data={"verdict": "partial", "revision": 0})

    assert wb.inbox(unread_only=True) == []
    assert "Two verdicts disagree" in words(stale)


def test_approving_an_expired_proposal_says_that_nothing_was_changed(wb, workspace, clock, callers):
    proposal = scene.propose(wb, workspace, prompt="Say \u202eyes")
    clock.advance("2d")

    page = callers.bearer().post(
        f"/proposals/{proposal.id}/approve", data={"digest": proposal.digest}
    )

    assert "Nothing was changed" in words(page)
    assert "Say \\u202eyes" in words(page)


def test_an_automation_that_only_ran_from_its_file_leads_to_its_runs(wb, callers):
    wb.run(message("报告"))

    assert "Runs of 报告" in words(callers.bearer().get("/automations/报告"))


def test_a_changed_address_is_told_and_one_button_sends_on(wb, configure, callers, api):
    with Receiver() as receiver:
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
        wb.apply(message("report", deliver_to="ops"))
        configure(f'[channels.ops]\nwebhook = "{receiver.url}/new"')
        wb.run("report"), wb.run("report")
        owner = callers.bearer()
        assert "changed channel holds back 2 messages" in words(owner.get("/"))
        assert "Send all to the new address" in words(owner.get("/deliveries"))

        owner.post("/channels/ops/retry")
        assert api.post("channels/opps/retry").json()["error"]["code"] == "unknown-channel"
        wb.drain()  # Its slot comes too, and that result is not held.

    assert [request.path for request in receiver.requests] == ["/hook/new"] * 3


def test_a_dead_letter_is_sent_again_from_its_page(wb, configure, callers, api):
    with Receiver() as receiver:
        receiver.script(400)
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
        wb.run(message(deliver_to="ops"))
        (dead,) = api.get("deliveries").json()["items"]
        assert "Send now" in words(callers.bearer().get("/deliveries"))

        callers.bearer().post(f"/deliveries/{dead['id']}/retry")
        wb.drain()

    assert (dead["state"], wb.history()[0].delivery) == ("dead", "accepted")


def test_notices_link_to_their_pages_and_carry_no_credential(
    wb, configure, workspace, tmp_path, callers
):
    public = "https://watch.example.org"
    with Receiver() as receiver:
        channel = f'runbooks.deliver_to = "ops"\n[channels.ops]\nwebhook = "{receiver.url}"'
        configure(f'public_url = "{public}"\napprovals_to = "ops"\n{channel}')
        proposal = scene.propose(wb, workspace)
        run = wb.run(message(deliver_to="ops"))
        project = scene.pause_a_runbook(wb, tmp_path / "project")
        wb.drain()
        links = {each.json["data"]["url"] for each in receiver.wait_for(3)}

    paths = [f"/proposals/{proposal.id}", f"/runs/{run.run_id}", f"/runbooks/{project.handle.key}"]
    assert {public + path for path in paths} <= links
    assert {callers.stranger().get(link).status_code for link in links} == {401}
    assert {callers.bearer().get(link).status_code for link in links} == {200}


def test_a_chat_service_gets_the_link_after_the_text(wb, configure, monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("OPS_URL", receiver.url.replace("http", "json", 1))
        configure('public_url = "https://w.example.org"\n[channels.ops]\napprise_env = "OPS_URL"')
        run = wb.run(message(deliver_to="ops"))
        (sent,) = receiver.wait_for(1)

    assert sent.json["message"] == f"Hello.\n\nhttps://w.example.org/runs/{run.run_id}"


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b]( JaVaScRiPt:alert(1)) [c](java&#x73;cript:alert(1))",
        "<javascript:alert(1)> [d][e]\n\n[e]: vbscript:x",
        "![a](data:image/png;base64,AAAA) [b](/halt) [c](//example.org) [d](file:///etc/passwd)",
        '```"><script>\nx\n```',
        "<script>" * prose.MAX_MARKDOWN,
    ],
    ids=lambda text: text[:20],
)
def test_markdown_makes_no_live_element(text):
    assert set(re.findall(r"<(\w+)", prose.markdown(text))) <= {"p", "pre", "code"}


def test_an_image_becomes_a_link_and_a_table_needs_no_inline_style():
    html = prose.markdown("# T\n\n![chart](https://example.org/c.png?leak)\n\n|a|\n|-:|\n|1|")

    assert '<a href="https://example.org/c.png?leak" rel="noopener noreferrer' in html
    assert ("<img" in html, "style=" in html, "<h3>T" in html) == (False, False, True)
