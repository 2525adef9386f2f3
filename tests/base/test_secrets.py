import random

import pytest

from tests.support.automations import agent, provider
from tests.support.model_server import say
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets

SECRET = "Zq8vN2xK7mB4tR9wL1cY6hJ3dF5gS0pA"


@pytest.mark.parametrize(
    "value",
    [
        "true",
        "production",
        "Development",
        "us-east-1",
        "Europe/Paris",
        "localhost",
        "127.0.0.1:8080",
        "1000000",
        "3.11.2",
        "https://api.example.com/v1",
        "/var/log/shop",
    ],
)
def test_an_ordinary_setting_is_not_masked_unless_it_is_used_as_a_secret(value):
    secrets = Secrets({}, {"SETTING": value})
    assert secrets.redact(f"in {value}") == f"in {value}"
    secrets.get("SETTING")
    assert secrets.redact(value) == ("[redacted SETTING]" if len(value) > 5 else value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASS", "swordfish"),
        ("DB", "swordfish"),
        ("ROUTER", "Swordfish"),
        ("WIFI", "open-sesame1"),
        ("WIFI", "open.sesame"),
        ("LOGIN", "admin/letmein"),
        ("USER_PASS", "production"),
        ("MODE", SECRET),
        ("DEPLOY", SECRET),
        ("WIFI", "correct-horse-battery-staple"),
        ("DEPLOY", "open-sesame"),
        ("DOOR", "834921"),
        ("CODE", "xkqjwpzmvn"),
        ("DATABASE_URL", "postgres://me:hunter@localhost/shop"),
        ("HOOK", "https://hooks.example.com/services/T01/B02/x9Yz"),
    ],
)
def test_what_may_be_a_secret_is_masked(name, value):
    assert Secrets({}, {name: value}).redact(f"is {value}.") == f"is [redacted {name}]."


def test_any_word_is_ordinary_under_the_name_of_a_setting():
    secrets = Secrets({}, {"APP_NAME": "billing", "GH_REPO": "octo/shop", "MODE": "read-only"})
    assert secrets.redact("billing octo/shop read-only") == "billing octo/shop read-only"


def test_each_load_sees_the_latest_secrets_and_nothing_that_another_was_told(tmp_path, monkeypatch):
    home, words = Home(tmp_path), "first-1 other-2 third-3 found-4"
    home.secrets_file.write_text("A_KEY=first-1")
    Secrets.load(home).hide("FOUND", "found-4")
    assert Secrets.load(home).redact(words) == "[redacted A_KEY] other-2 third-3 found-4"

    home.secrets_file.write_text("A_KEY=other-2")
    assert Secrets.load(home).redact(words) == "first-1 [redacted A_KEY] third-3 found-4"

    monkeypatch.setenv("B_KEY", "third-3")
    assert "[redacted B_KEY]" in Secrets.load(home).redact(words)


def test_one_line_of_a_key_is_masked_too():
    secrets = Secrets({}, {"SIGNER": f"BEGIN\n{SECRET}\nEND"})
    assert secrets.redact(f"key.pem:2:{SECRET}") == "key.pem:2:[redacted SIGNER:2]"


def test_a_stream_is_redacted_alike_wherever_it_is_split():
    secrets = Secrets({}, {"A_KEY": SECRET, "B_KEY": SECRET[:10], "C_KEY": "密码是一二三四"})
    seeded = random.Random(1)
    for _ in range(200):
        text = "".join(seeded.choices([SECRET, SECRET[:20], "密码是一二三四", "Z", "\n"], k=8))
        data, redactor, size = text.encode(), secrets.for_stream(), seeded.randint(1, 50)
        parts = [redactor.feed(data[at : at + size]) for at in range(0, len(data), size)]
        assert (b"".join(parts) + redactor.feed(b"", is_last=True)).decode() == secrets.redact(text)


def test_the_cut_of_a_commands_output_leaves_no_part_of_a_secret(
    wb, model, configure, home, workspace
):
    configure(provider(model))
    home.secrets_file.write_text(f"DEPLOY_KEY={SECRET}\n")
    (workspace / "log").write_text(f"{SECRET}\n" * 20_000)
    model.script(say("Done."))

    run = wb.run(agent(context="cat log", verify="cat log; exit 1"))

    assert run.verification.exit_code == 1
    for text in (model.requests[0].prompt, run.model_dump_json()):
        assert not [at for at in range(29) if SECRET[at : at + 4] in text]
