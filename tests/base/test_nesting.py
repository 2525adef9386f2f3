import pytest

from watchbill.base.errors import BadInput
from watchbill.base.userfiles import parse_toml

KEY = ".".join("a" * 3000)


@pytest.mark.parametrize(
    "text",
    [f"{KEY} = 1", f"[[{KEY}]]", f"x = {{{KEY} = 1}}", f"x = {'[' * 3000}{']' * 3000}"],
    ids=["key", "table", "inline table", "list"],
)
def test_absurdly_nested_toml_is_refused(text):
    with pytest.raises(BadInput, match="nested too deeply"):
        parse_toml(text, "job.toml")


def test_deep_keys_and_long_prose_are_read():
    prose = "It is late. " * 1000
    data, _ = parse_toml(f'{".".join("a" * 60)} = 1\nprompt = """\n{prose}"""', "job.toml")

    assert data["prompt"] == prose
