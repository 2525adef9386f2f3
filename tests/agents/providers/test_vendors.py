"""Each vendor's own protocol, dialect and prices."""

import json
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.model_server import amended, busy, call, fail, hold, raw, say, trickle
from watchbill.agents.resolve import resolve_agent
from watchbill.base.cancel import CancelReason
from watchbill.base.errors import BadInput
from watchbill.config import Config

LIST = call(("list_files", {"path": "."}))
GEMINI = "gemini-3-flash-preview"
CLAUDE = "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CONVERSE = "/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse-stream"
heavy = pytest.mark.slow
"""Their libraries take seconds to load."""


@pytest.fixture
def bench(bench, tmp_path, monkeypatch):
    """At the server's root, and with no way to find the developer's own login to a cloud."""
    bench.provider["base_url"] = bench.server.url.removesuffix("/v1")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))
    monkeypatch.setenv("HTTPS_PROXY", bench.provider["base_url"])
    monkeypatch.setenv("https_proxy", bench.provider["base_url"])
    return bench


def resolved(model, runner="builtin", **tables):
    config = Config(providers=tables, presets={"default": {"runner": runner}})
    return resolve_agent(config, model=model).model


@pytest.mark.parametrize(
    ("typed", "provider", "name"),
    [
        ("anthropic/claude-sonnet-5", "anthropic", "claude-sonnet-5"),
        ("OpenRouter / qwen/qwen3:free", "openrouter", "qwen/qwen3:free"),
        ("openrouter:qwen/qwen3:free", "openrouter", "qwen/qwen3:free"),
    ],
)
def test_a_slash_does_for_the_colon(typed, provider, name):
    assert (resolved(typed).provider, resolved(typed).name) == (provider, name)


@pytest.mark.parametrize(
    ("provider", "table", "api", "address"),
    [
        ("bedrock", {"region": "EU-West-1"}, "bedrock", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("vertex", {}, "vertex", "aiplatform.googleapis.com"),
        ("vertex", {"project": "p", "region": "eu"}, "vertex", "aiplatform.eu.rep.googleapis.com"),
        ("azure", {"base_url": "https://a.example/"}, "openai", "a.example/openai/v1"),
        ("google", {"base_url": "https://a.example/v1"}, "openai", "a.example/v1"),
    ],
)
def test_a_table_leads_to_an_address(provider, table, api, address):
    model = resolved(f"{provider}:m", **{provider: table})
    assert (model.api, model.base_url) == (api, f"https://{address}")


@pytest.mark.parametrize(
    ("model", "runner", "tables", "words"),
    [
        ("azure:m", "builtin", {}, "no base_url"),
        ("vertex:m", "builtin", {"vertex": {"cloud_login": True}}, "no project"),
        ("openai:m", "builtin", {"openai": {"region": "eu"}}, "only Bedrock and Vertex"),
        ("bedrock:m", "dsh", {}, "cannot speak"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(model, runner, tables, words):
    with pytest.raises(BadInput, match=words):
        resolved(model, runner, **tables)


def test_a_missing_extra_is_named(bench, monkeypatch):
    monkeypatch.delitem(sys.modules, "watchbill.agents.builtin.bedrock_api", raising=False)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(Exception, match="needs the 'bedrock' extra"):
        bench.run(say("never"), model=CLAUDE)


@pytest.mark.parametrize(
    ("model", "path", "header", "cost"),
    [
        ("azure:o4-mini", "/openai/v1/chat/completions", "Authorization", 1.1 + 4.4),
        pytest.param(
            f"google:{GEMINI}", f"/v1beta/models/{GEMINI}", "X-Goog-Api-Key", 0.5 + 3, marks=heavy
        ),
        pytest.param(
            f"vertex:{GEMINI}",
            "/v1beta1/publishers/google/",
            "X-Goog-Api-Key",
            0.5 + 3,
            marks=heavy,
        ),
        pytest.param(CLAUDE, CONVERSE, "Authorization", 3.3 + 16.5, marks=heavy),
    ],
)
def test_a_vendor_is_streamed_retried_and_priced(bench, monkeypatch, model, path, header, cost):
    for name in ("GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, "ambient")
    broken = trickle(say("Half of it", None), 1, "end")
    steps = call(*LIST.calls, usage=(500, 500)), busy(429), broken, say("Done.", (500, 500))
    reply = bench.run(*steps, model=model, tools=["list_files"], max_output_tokens=777)
    assert (reply.failure, reply.text, len(reply.tool_calls)) == (None, "Done.", 1)
    assert reply.usage.cost == pytest.approx(cost / 1000)
    last = bench.server.requests[3]
    assert last.path.startswith(path)
    assert last.headers[header].endswith("lab-key-123456")
    assert "ambient" not in f"{last.path}{last.headers}"
    assert ("No files." in str(last), "777" in str(last), "max_tokens" in last) == (
        True,
        True,
        False,
    )
    assert bench.run(fail(403), model=model).failure.code == "rejected-key"
    assert bench.run(say("It was", finish="length"), model=model).cut_off


@heavy
def test_geminis_signature_goes_back_and_its_thinking_is_paid_for(bench):
    def thinks(body):
        body["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "c2lnbmVk"
        body["usageMetadata"]["thoughtsTokenCount"] = 1000

    model = f"google:{GEMINI}"
    reply = bench.run(amended(LIST, thinks), say("ok"), model=model, tools=["list_files"])
    assert bench.server.requests[1]["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"
    assert reply.usage.output_tokens == 1010
    bad_key = {
        "code": 400,
        "status": "INVALID_ARGUMENT",
        "details": [{"reason": "API_KEY_INVALID"}],
    }
    assert (
        bench.run(raw(json.dumps({"error": bad_key}), 400), model=model).failure.code
        == "rejected-key"
    )


@heavy
def test_vertex_takes_the_login_of_googles_tools(bench, tmp_path):
    options = {"model": f"vertex:{GEMINI}", "provider": {"cloud_login": True, "project": "p"}}
    assert "gcloud auth" in bench.run(say("never"), **options).failure.remedy

    forms = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048).private_bytes(*forms, serialization.NoEncryption())
    account = {
        "type": "service_account",
        "project_id": "p",
        "client_email": "a@p.example",
        "private_key": key.decode(),
        "token_uri": bench.server.url,
    }
    (tmp_path / "google.json").write_text(json.dumps(account))
    reply = bench.run(say("never"), **options | {"model": "vertex:gemini-2.5-pro"})
    assert (reply.failure.code, reply.prompt_sent) == ("rejected-login", False)

    account["universe_domain"] = "p.example"  # Where it signs its own tokens, and asks nobody.
    (tmp_path / "google.json").write_text(json.dumps(account))
    reply = bench.run(say("ok"), **options)
    assert (reply.failure, reply.text) == (None, "ok")
    (request,) = bench.server.requests
    assert request.path.startswith("/v1beta1/projects/p/locations/global/")
    assert request.headers["Authorization"].startswith("Bearer ey")


@heavy
def test_bedrock_takes_the_login_of_amazons_tools(bench, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-too")
    reply = bench.run(
        say("ok"), model=CLAUDE, provider={"cloud_login": True, "region": "eu-west-1"}
    )
    signature = bench.server.requests[0].headers["Authorization"]
    assert (reply.text, "/eu-west-1/bedrock/aws4_request" in signature) == ("ok", True)


@heavy
@pytest.mark.parametrize("model", [CLAUDE, f"google:{GEMINI}"])
def test_the_limits_on_a_reply_and_a_cancel_hold_in_the_clouds_libraries(bench, model):
    endless = trickle(say("x" * 1_000_000), 2 if model == CLAUDE else 1, "repeat")
    assert bench.run(endless, model=model).failure.code == "reply-too-large"
    stalls = trickle(say("Half of it"), 1, "stall")
    impatient = {"idle_timeout": "300ms"}
    assert bench.run(stalls, hold(), say("ok"), model=model, provider=impatient).text == "ok"
    asked = len(bench.server.requests)
    bench.server.script(stalls)
    running = bench.start(model=model)
    bench.server.wait_for_requests(asked + 1)
    with pytest.raises(TimeoutError):
        running.result(0.2)
    bench.cancel.set(CancelReason.HALT)
    assert running.result(20).failure.code == "halted"
