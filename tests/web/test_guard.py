import re
import stat

import pytest

from tests.support.automations import message
from tests.web.scene import LISTS, propose
from tests.web.serving import sign_in
from watchbill.ledger import Ledger, LedgerUnavailable
from watchbill.policy import owners
from watchbill.web import guard
from watchbill.web.credentials import Role, rotate
from watchbill.web.rates import RATES

PUBLIC = "https://watch.example.org"


def code(response):
    return response.status_code, response.json()["error"]["code"]


def is_halted(wb):
    return "halted" in {finding.code for finding in wb.health().findings}


def test_a_stranger_gets_only_healthz_and_a_narrow_token_only_its_own_routes(callers, clock):
    described = callers.bearer().get("/api/v1/openapi.json").json()["paths"]
    routes = [
        (method.upper(), re.sub(r"{\w+}", "x", path))
        for path, methods in described.items()
        for method in methods
    ]
    routes += [("GET", path) for path in (*LISTS, "/metrics", "/healthz", "/api/v1/openapi.json")]
    routes += [("POST", "/halt"), ("GET", "/no-such-page")]

    def reached(client, refusal):
        for route in routes:
            clock.advance("1s")
            status = client.request(*route).status_code
            if status != (401 if route[1].endswith("/webhook") else refusal):  # No token opens it.
                yield route[1]

    triggers = ["/api/v1/automations/x/trigger", "/api/v1/goals/x/trigger"]
    assert list(reached(callers.stranger(), 401)) == ["/healthz"]
    assert list(reached(callers.bearer("trigger"), 403)) == [*triggers, "/healthz"]
    assert list(reached(callers.bearer("metrics"), 403)) == ["/metrics", "/healthz"]


@pytest.mark.parametrize("header", ["Bearer", "Bearer wrong", "Basic abc", "Bearer é".encode()])
def test_a_wrong_token_is_refused(callers, header):
    response = callers.stranger().get("/api/v1/runs", headers={"authorization": header})

    assert code(response) == (401, "not-signed-in")
    assert response.headers["www-authenticate"] == "Bearer"


def test_an_emptied_token_file_lets_nobody_in(callers):
    callers.credentials.file(Role.OWNER).write_text("")

    assert callers.bearer().get("/").status_code == 401
    assert callers.stranger().get(f"/sign-in?ticket={callers.credentials.ticket()}").is_error


def test_an_outage_tells_a_stranger_nothing_of_the_database(callers, monkeypatch):
    def down(ledger):
        raise LedgerUnavailable("ledger-unavailable", "db.example.org is down.", "Start it.")

    browser, stranger = callers.browser(), callers.stranger()
    guesser = callers.stranger(headers={"authorization": "Bearer wrong"})
    monkeypatch.setattr(Ledger, "read", down)

    for client in (browser, stranger, guesser):
        assert client.get("/healthz").json() == {"status": "unavailable"}
        assert client.get("/static/base.css").status_code == 200
    for response in (stranger.get("/sign-in"), guesser.get("/api/v1/runs"), browser.get("/")):
        assert (response.status_code, "db.example.org" in response.text) == (503, False)


def test_a_link_gives_a_private_cookie_for_ten_minutes_and_the_cookie_lasts_a_month(callers, clock):
    link, client = f"/sign-in?ticket={callers.credentials.ticket()}", callers.stranger()

    cookie = client.post(link).headers["set-cookie"]
    client, link = callers.browser(), f"/sign-in?ticket={callers.credentials.ticket()}"

    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert callers.credentials.token(Role.OWNER) not in link + cookie
    assert stat.S_IMODE(callers.credentials.file(Role.OWNER).stat().st_mode) == 0o600
    assert callers.stranger().get(link[:-1]).status_code == 401
    clock.advance("10m")
    assert "expired" in callers.stranger().get(link).text
    assert client.get("/").status_code == 200
    clock.advance("30d")
    assert client.get("/").status_code == 401


@pytest.mark.parametrize("event", ["rotation", "new owner"])
def test_tokens_and_cookies_end_on(wb, callers, event):
    browser, program = callers.browser(), callers.bearer()

    if event == "rotation":
        rotate(wb._assembly.instance, Role.OWNER)
    else:
        with wb._ledger.write() as tx:
            owners.pair(tx, "next")

    statuses = [each.get("/").status_code for each in (browser, program, callers.bearer())]
    assert statuses == [401, 401, 200]


def test_a_link_works_once_and_a_preview_of_it_neither_gets_in_nor_uses_it_up(callers, clock):
    link, preview = f"/sign-in?ticket={callers.credentials.ticket()}", callers.stranger()

    assert (preview.get(link).status_code, len(preview.cookies)) == (200, 0)
    assert sign_in(callers.stranger(), link).get("/").status_code == 200
    assert [preview.request(how, link).status_code for how in ("GET", "POST")] == [401, 401]

    clock.advance("10m")
    callers.browser()
    assert len(list(callers.credentials.folder.glob("*.spent"))) == 1
    assert preview.post(link).status_code == 401


def test_signing_out_ends_that_session_for_whoever_has_a_copy(callers):
    browser, other = callers.browser(), callers.browser()
    copy = callers.stranger(cookies=dict(browser.cookies), headers=browser.headers)
    assert copy.get("/").status_code == 200

    assert browser.post("/sign-out").status_code == 401

    assert [each.get("/").status_code for each in (copy, other)] == [401, 200]


def test_a_change_by_cookie_needs_its_own_csrf_value_and_origin(wb, callers):
    browser, other = callers.browser(), callers.browser()
    another_port = {"origin": "http://127.0.0.1:3000"}
    del browser.headers["x-csrf-token"]

    refused = [
        browser.post("/halt"),
        browser.post("/api/v1/halt", json={}),
        browser.post("/halt", data={"csrf": other.csrf}),
        browser.post("/halt", data={"csrf": browser.csrf}, headers=another_port),
        browser.post("/halt", data={"csrf": browser.csrf}, headers={"origin": "null"}),
    ]

    assert ({each.status_code for each in refused}, is_halted(wb)) == ({403}, False)
    assert browser.post("/api/v1/halt", headers={"x-csrf-token": browser.csrf}).status_code == 200
    assert is_halted(wb)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:8642", 200),
        ("watch.example.org", 400),
        ("127.0.0.1.example.org", 400),
        ("localhost:80@example.org", 400),
    ],
)
def test_only_loopback_names_are_answered(callers, host, status):
    assert callers.bearer().get("/healthz", headers={"host": host}).status_code == status


def test_a_phone_behind_the_public_address_approves_once_signed_in(
    wb, callers, configure, workspace
):
    configure('public_url = " HTTPS://Watch.Example.org:443/ "')
    proposal = propose(wb, workspace)
    page, phone = f"/proposals/{proposal.id}", callers.browser(PUBLIC)

    assert callers.stranger(PUBLIC).get(page).status_code == 401
    assert [cookie.secure for cookie in phone.cookies.jar] == [True]
    form = {"csrf": phone.csrf, "digest": proposal.digest}
    phone.post(f"{page}/approve", data=form, headers={"origin": PUBLIC}).raise_for_status()
    assert wb.proposal(proposal.id).state == "approved"


@pytest.mark.parametrize("host", ["watch.example.org", "watch.example.org:443"])
def test_a_proxy_may_drop_or_change_the_port_but_the_origin_is_exact(wb, callers, configure, host):
    configure(f'public_url = "{PUBLIC}:8443"')
    phone = callers.stranger(f"{PUBLIC}:8443", headers={"host": host})

    form = {"csrf": phone.post("/sign-in", params={"ticket": callers.credentials.ticket()}).text}

    assert [cookie.secure for cookie in phone.cookies.jar] == [True]
    for origin in (PUBLIC, f"http://{host}"):
        assert phone.post("/halt", data=form, headers={"origin": origin}).status_code == 403
    assert phone.get("/healthz", headers={"host": f"x.{host}"}).status_code == 400
    phone.post("/halt", data=form, headers={"origin": f"{PUBLIC}:8443"})
    assert is_halted(wb)


@pytest.mark.parametrize("address", ["https://example.org/watchbill", "https://a@b", "example.org"])
def test_a_public_address_that_is_no_origin_is_explained(cli, configure, address):
    configure(f'public_url = "{address}"')

    assert "public_url" in cli("pending", code=2).err


@pytest.mark.parametrize(
    "back", ["//example.org", "https://example.org", "/\\example.org", "/\t/x"]
)
def test_a_form_leads_back_only_to_the_console(callers, back):
    response = callers.bearer().post("/unhalt", data={"back": back}, follow_redirects=False)

    assert response.headers["location"] == "/?done=unhalted"


def test_a_large_body_is_refused_whether_or_not_it_says_its_length(wb, api):
    wb.apply(message())
    body = b"x" * (guard.MAX_BODY_BYTES + 1)

    for content in (body, iter([body])):
        assert code(api.post("automations/job/run", content=content)) == (413, "body-too-large")
    assert wb.history() == []


def test_a_flood_is_slowed_and_never_locks_the_owner_out(callers, clock):
    scraper = callers.bearer("metrics")

    statuses = [scraper.get("/healthz").status_code for _ in range(RATES[Role.METRICS].burst + 1)]

    assert (set(statuses[:-1]), statuses[-1]) == ({200}, 429)
    assert callers.bearer().get("/healthz").status_code == 200
    clock.advance("1s")
    assert scraper.get("/healthz").status_code == 200


@pytest.mark.parametrize("path", ["/", "/missing", "/static/base.css", "/api/v1/runs?limit=0"])
def test_every_response_carries_the_strict_policy(callers, path):
    for client in (callers.bearer(), callers.stranger()):
        policy = client.get(path).headers["content-security-policy"]

        assert policy.startswith("default-src 'none'")
        assert not re.search(r"unsafe|\*|http|data:", policy)
