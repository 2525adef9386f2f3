import pytest

from watchbill.base.credentials import PLACEHOLDER, scrub

BODY = "a1B2c3D4e5F6" * 3
DASHES = "-" * 5


@pytest.mark.parametrize(
    ("text", "credential"),
    [
        ("curl -H 'Authorization: Bearer {}' failed", "opaque"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("It refused the bearer token {} twice", BODY),
        ("密钥{}已过期", f"ghp_{BODY}"),
        ("Use {}.", f"sk-ant-api03-{BODY}"),
        ("Use {}.", f"sk_live_{BODY}"),
        ("Use {}.", f"glpat-{BODY}"),
        ("Use {}.", "AKIA" + "A1" * 8),
        ("Use {}.", f"xoxb-12-34-{BODY}"),
        ("Use {}.", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("postgresql://app:{}@db/app", "p@ss"),
        ("DB_PASSWORD={} make", "letmein"),
        ('"api_key": "{}",', "letmein"),
        ("https://example.com/?access_token={}&page=2", BODY),
        ("aws_secret_access_key = {}", BODY),
        ("x-api-key: {}", BODY),
        ("It refused the bearer token `{}`.", BODY),
        ('It refused the bearer token "{}".', BODY),
        ("**Password:** {}", "hunter2x9"),
        ("- **API key**: `{}`", BODY),
        ("`DEPLOY_TOKEN`: `{}`", BODY),
        ("deploy --token {} --force", BODY),
        ("a\n{}\nb", f"{DASHES}BEGIN PRIVATE KEY{DASHES}\n{BODY}\n{DASHES}END PRIVATE KEY{DASHES}"),
        ("cut: {}", f"{DASHES}BEGIN RSA PRIVATE KEY{DASHES}\n{BODY}"),
    ],
)
def test_a_credential_goes_whole_and_its_surroundings_stay(text, credential):
    scrubbed = scrub(text.format(credential))

    assert scrubbed == text.format(PLACEHOLDER) == scrub(scrubbed)


@pytest.mark.parametrize(
    "text",
    [
        "RUNBOOK RESUME D-0123456789:rotate-token",
        f"commit {'0a' * 20}, sha256={'0a' * 32}, at 203.0.113.7",
        "Bearer authentication is off. Password: required. tokens: 1234567",
        "**Password:** required. The bearer token `expired`. Give --token again, or --token --help",
        "TOKEN=$DEPLOY_TOKEN PWD=/srv/app token = read_token() token=[redacted API_TOKEN]",
        "https://example.com:8080/a@b risk-assessment-of-the-whole-plan 备注 \ud800",
        pytest.param("eyJ" * 20_000, id="what would stall a backtracking engine"),
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text) == text
