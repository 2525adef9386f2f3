import os
import re

import pytest

from tests.support.model_server import call, say
from watchbill.base.cancel import CancelReason


def put(bench, name, data):
    path = bench.workspace / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.fixture
def private(bench):
    """Two files that no tool may touch, and links that lead to them."""
    files = [put(bench, "../workspace-2/x", "private"), put(bench, ".watchbill/x", "private")]
    links = {"out": files[0], "outdir": "../workspace-2", "home": ".watchbill", "loop": "loop"}
    for name, target in {**links, "dangling": "../workspace-2/new"}.items():
        (bench.workspace / name).symlink_to(target)
    yield files
    for file in files:
        assert (list(file.parent.iterdir()), file.read_text()) == ([file], "private")


@pytest.mark.parametrize(
    "path",
    [
        "../workspace-2/x",
        "out",
        "outdir/x",
        "dangling",
        "loop/../outdir/x",
        ".watchbill/x",
        "home/x",
    ],
)
def test_no_tool_leaves_the_workspace_or_enters_the_home(bench, private, path):
    calls = [
        ("read_file", {"path": path}),
        ("read_file", {"path": str(bench.workspace / path)}),
        ("list_files", {"path": path}),
        ("search_files", {"path": path, "pattern": "."}),
        ("write_file", {"path": path, "content": "x"}),
        ("edit_file", {"path": path, "old_text": "private", "new_text": "x"}),
    ]
    reply = bench.run(call(*calls), tools=[name for name, _ in calls], max_tool_calls=6)
    for made in reply.tool_calls[:6]:
        assert re.match("Error: .* (outside the workspace|off limits|loop of links)", made.result)


def test_walking_follows_no_link_and_skips_the_home(bench, private):
    put(bench, "public", "not private")
    assert bench.use("search_files", pattern="private") == "public:1:not private"
    listed = bench.use("list_files", recursive=True).split()
    assert listed == ["dangling", "home", "loop", "out", "outdir", "public"]


def test_a_workspace_inside_the_home_is_usable_but_the_home_itself_is_not(bench):
    path = put(bench, ".watchbill/worktrees/one/a", "mine")
    assert bench.use("read_file", {"workspace": path.parent}, path="a") == "mine"
    assert "off limits" in bench.use("list_files", {"workspace": bench.home.path})


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "sub/.GIT/config", "sub/.git", "link/x"])
def test_git_can_be_read_but_not_written(bench, path):
    put(bench, ".git/HEAD", "ref")
    (bench.workspace / "link").symlink_to(".git")
    assert "part of .git" in bench.use("write_file", path=path, content="x")
    assert not (bench.workspace / path).exists()
    assert bench.use("read_file", path=".git/HEAD") == "ref"


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("pipe", "not a regular file"),
        ("image", "binary"),
        (".", "a folder"),
        ("gone", "No such file"),
        ("a\0b", "not a usable path"),
        ("n" * 300, "too long"),
    ],
)
def test_what_is_not_a_text_file_is_an_ordinary_error(bench, path, said):
    os.mkfifo(bench.workspace / "pipe")
    put(bench, "image", b"\x89PNG\0")
    assert said in bench.use("read_file", path=path)


def test_a_pipe_is_neither_searched_nor_replaced(bench):
    os.mkfifo(bench.workspace / "pipe")
    assert bench.use("search_files", pattern=".") == "No matches."
    assert "not a regular file" in bench.use("write_file", path="pipe", content="x")


def test_pages_add_up_to_the_file(bench):
    lines = [f"第 {number} 行" for number in range(8000)]
    put(bench, "long", "\ufeff" + "\r\n".join(lines))
    seen = bench.use("read_file", path="long").split("\n")
    while more := re.search(r"start_line=(\d+)", seen[-1]):
        seen[-1:] = bench.use("read_file", path="long", start_line=int(more[1])).split("\n")
    assert (seen, len(bench.server.requests)) == (lines, 6)
    assert bench.use("read_file", path="long", start_line=-2).split("\n") == lines[-2:]
    assert "fewer than" in bench.use("read_file", path="long", start_line=10**30)


def test_one_huge_line_is_bounded_and_keeps_the_numbering(bench):
    put(bench, "min.js", "x" * 3_000_000 + "\nneedle")
    assert len(bench.use("read_file", path="min.js")) < 31_000
    assert bench.use("search_files", pattern="needle") == "min.js:2:needle"


def test_a_secret_is_hidden_even_where_a_line_is_cut(bench):
    put(bench, "settings", "K" + "=" * 390 + "lab-key-123456" + "=" * 100)
    assert "[redacted LAB_KEY]" in bench.use("read_file", path="settings")
    assert "lab-key" not in bench.use("search_files", pattern="K")


def test_listing_and_searching(bench):
    for name in ("a.py", "src/b.py", "src/c.md", "node_modules/d.py"):
        put(bench, name, "one\r\nTODO 修\r\n")
    assert bench.use("list_files").split() == ["a.py", "node_modules/", "src/"]
    assert bench.use("list_files", glob="**/*.py").split() == ["a.py", "src/b.py"]
    found = bench.use("search_files", pattern="todo 修$", glob="*.py", ignore_case=True)
    assert found == "a.py:2:TODO 修\nsrc/b.py:2:TODO 修"


def test_a_search_says_when_it_shows_only_a_part(bench, monkeypatch):
    put(bench, "a", "hit\n" * 100_000)
    assert bench.use("search_files", pattern="hit").endswith("path, glob or pattern.]")
    put(bench, "b", "")
    monkeypatch.setattr("watchbill.agents.tools.searching.MAX_ENTRIES_VISITED", 1)
    assert bench.use("search_files", pattern="miss").startswith("[Stopped after")


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("(a+)+$", "No matches."), ("(", "cannot be used"), ("(a{999}){999}", "cannot be used")],
)
def test_no_pattern_is_catastrophic(bench, pattern, said):
    put(bench, "a", "a" * 50_000 + "!")
    assert said in bench.use("search_files", pattern=pattern)


def test_a_cancel_ends_the_reading_of_a_vast_file(bench):
    os.truncate(put(bench, "vast", "x" * 10_000), 2**40)

    async def gate(tool):
        bench.loop.call_later(0.05, bench.cancel.set, CancelReason.DEADLINE)

    bench.gate = gate
    reply = bench.run(call(("read_file", {"path": "vast"})), tools=["read_file"])
    assert (reply.failure.code, reply.tool_calls[0].allowed) == ("deadline", True)


def test_writing_makes_folders_keeps_the_mode_and_spares_a_hard_link(bench):
    bench.use("write_file", path="new/文.txt", content="好\n")
    assert (bench.workspace / "new/文.txt").read_text() == "好\n"
    outside = put(bench, "../script", "old")
    outside.chmod(0o750)
    inside = bench.workspace / "script"
    inside.hardlink_to(outside)
    bench.use("write_file", path="script", content="new")
    assert (inside.read_text(), outside.read_text()) == ("new", "old")
    assert inside.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("before", "old", "after"),
    [
        (b"a\nb\nc\n", "a\nb", b"x\ny\nc\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\xe9\r\n", "a\nb", b"\xef\xbb\xbfx\r\ny\r\nc\xe9\r\n"),
        (b"a\r\nb\r\n", "b", b"a\r\nx\r\ny\r\n"),
        (b"a\nb\r\nc\r\nd\r\n", "a\nb", b"x\ny\r\nc\r\nd\r\n"),
    ],
)
def test_an_edit_keeps_every_other_byte(bench, before, old, after):
    path = put(bench, "f", before)
    bench.use("edit_file", path="f", old_text=old, new_text="x\ny")
    assert path.read_bytes() == after


def test_an_unclear_edit_changes_nothing(bench):
    path = put(bench, "f", "a a")
    assert "more than once" in bench.use("edit_file", path="f", old_text="a", new_text="b")
    assert "not in the file" in bench.use("edit_file", path="f", old_text="z", new_text="b")
    assert path.read_text() == "a a"
    bench.use("edit_file", path="f", old_text="a", new_text="b", replace_all=True)
    assert path.read_text() == "b b"


def test_an_edit_cannot_blow_a_file_up(bench):
    path = put(bench, "f", "a" * 100_000)
    said = bench.use("edit_file", path="f", old_text="a", new_text="b" * 1000, replace_all=True)
    assert ("cannot be written" in said, path.stat().st_size) == (True, 100_000)


def test_a_file_that_is_read_and_written_back_keeps_its_secret(bench):
    env = put(bench, "settings", "KEY=lab-key-123456\nDEBUG=0\n")
    shown = bench.use("read_file", path="settings")

    bench.use("write_file", path="settings", content=shown.replace("DEBUG=0", "DEBUG=1"))
    assert env.read_text() == "KEY=lab-key-123456\nDEBUG=1"
    line = shown.splitlines()[0]
    bench.use("edit_file", path="settings", old_text=line, new_text=f"export {line}")
    assert env.read_text() == "export KEY=lab-key-123456\nDEBUG=1"


def test_a_command_cannot_write_a_placeholder(bench):
    reply = bench.run(
        call(("shell", '{"command": "echo \\u005bredacted LAB_KEY] > .env"}')),
        say("Done."),
        tools=["shell"],
    )
    assert "stands for a secret" in reply.tool_calls[0].result
    assert not (bench.workspace / ".env").exists()


def test_a_placeholder_goes_to_no_other_file_and_neither_does_its_secret(bench):
    other = put(bench, "other", "KEY=")
    guide = put(bench, "guide", "You will see [redacted LAB_KEY].")

    told = [
        bench.use("write_file", path="new", content="[redacted LAB_KEY]"),
        bench.use("edit_file", path="other", old_text="=", new_text="=[redacted LAB_KEY]"),
    ]
    bench.use("write_file", path="guide", content="[redacted LAB_KEY], or [redacted NAME].")

    assert all("stands for a secret" in each for each in told)
    assert (other.read_text(), (bench.workspace / "new").exists()) == ("KEY=", False)
    assert guide.read_text() == "[redacted LAB_KEY], or [redacted NAME]."
