import pytest

from watchbill.agents.tools.mcp_file import McpFile
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import MAX_DEPTH, parse_toml
from watchbill.base.yamltext import parse_yaml
from watchbill.runbooks.model import drafts

KEY = ".".join("a" * 3000)


@pytest.mark.parametrize(
    "text",
    [f"{KEY} = 1", f"[[{KEY}]]", f"x = {{{KEY} = 1}}", f"x = {'[' * 3000}{']' * 3000}"],
    ids=["key", "table", "inline table", "list"],
)
def test_absurdly_nested_toml_is_refused(text):
    with pytest.raises(BadInput, match="nested too deeply"):
        parse_toml(text, "job.toml")


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 900, 100_000])
@pytest.mark.parametrize("kind", ["yaml", "draft", ".mcp.json"])
def test_absurd_nesting_is_refused_even_where_the_parser_could_read_it(tmp_path, kind, depth):
    text = f'{{"s": {{"args": {"[" * depth}{"]" * depth}}}}}'
    (file := tmp_path / kind).write_text(text)
    read = {
        "yaml": lambda: parse_yaml(text, kind),
        "draft": lambda: drafts.parse(drafts.around(text, "").encode(), kind, "a", Secrets({}, {})),
        ".mcp.json": lambda: McpFile(file),
    }[kind]

    with pytest.raises(BadInput, match="nested too deeply"):
        read()


def test_yaml_is_no_deeper_by_indenting():
    with pytest.raises(BadInput, match="nested too deeply"):
        parse_yaml("- " * (MAX_DEPTH + 1) + "x", "job.md")


def test_deep_keys_and_long_prose_are_read():
    prose = "It is late. " * 1000
    data, _ = parse_toml(f'{".".join("a" * 60)} = 1\nprompt = """\n{prose}"""', "job.toml")

    assert data["prompt"] == prose
