import io

import pytest

CRONTAB = r"""# m h dom mon dow command
MAILTO=me@example.com
GREETING = "it's $HOME"
API_TOKEN=abcdef0123456789

*/5 * * * *	cd /tmp && nice -n 5 ~/bin/备份.sh --all >> /dev/null 2>&1
@daily echo "$GREETING" 100\% ${API_TOKEN:+and a token}
CRON_TZ=Asia/Tokyo
SHELL=/bin/bash
0 10 * * mon [[ -n $BASH ]] && cat%one%it's two
30 1 * * * echo again
@reboot start-things
61 * * * * never
"""


@pytest.fixture
def imported(cli, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def imported(data, code=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        return cli.json("import crontab --to jobs", code=code)

    return imported


def test_each_line_becomes_a_job_that_does_what_cron_did(wb, home, workspace, imported):
    found = imported(CRONTAB.encode())

    assert wb.list() == []
    assert [line[:8] for line in found["skipped"]] == ["Line 12:", "Line 13:"]
    assert "abcdef" not in "".join(path.read_text() for path in workspace.glob("jobs/*"))
    applied = {each.id: each for each in wb.apply("jobs")}
    assert {name: each.schedule.partition(" (")[0] for name, each in applied.items()} == {
        "备份": "Every fifth minute of every hour",
        "echo": "At 00:00 every day",
        "echo-2": "At 01:30 every day",
        "cat": "At 10:00 on Monday",
    }
    assert (applied["cat"].timezone, applied["备份"].notes) == ("Asia/Tokyo", ())
    home.secrets_file.write_text("API_TOKEN=abcdef0123456789")
    assert wb.run("echo").output == "it's $HOME 100% and a token"
    assert wb.run("cat").output == "one\nit's two"


def test_importing_again_adds_nothing_and_replaces_nothing(workspace, imported):
    first = imported(CRONTAB.encode())
    assert imported(b"\xef\xbb\xbf" + CRONTAB.replace("\n", " \r\n").encode()) == first

    assert imported(b"@hourly cat other")["files"] == ["jobs/cat-2.toml"]


@pytest.mark.parametrize(
    "data", [b"", b"no crontab for me", b"\xff\xfe", b"#" * 2**20 + b"#"], ids=len
)
def test_what_is_no_crontab_is_refused(workspace, imported, data):
    assert imported(data, code=2)["error"]["remedy"]
    assert not (workspace / "jobs").exists()
