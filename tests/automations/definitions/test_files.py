"""Automations as Markdown and TOML files, and back again."""

from pathlib import Path

import pytest

from tests.support.automations import agent, message, routine
from watchbill import BadInput
from watchbill.automations.definitions.files import Text

JOB = """---
schedule: weekdays at 8:30 UTC
model: lab:m
tools: [read_file]
sandbox: off
budget: shared
---
Read 报告.md.

---

Then say: done.
"""


def test_markdown_and_toml_with_a_prompt_file_give_one_definition(wb, lab, workspace):
    (workspace / "my job.md").write_text(JOB)
    (workspace / "words.md").write_text("Read 报告.md.\n\n---\n\nThen say: done.")
    (workspace / "job.toml").write_text(
        'id = "my-job"\nprompt_file = "words.md"\nschedule = "CRON_TZ=UTC 30 8 * * 1-5"\n'
        'model = "lab:m"\ntools = ["read_file"]\nsandbox = "off"\nbudget = "shared"\n'
    )

    (first,), (second,) = wb.apply("my job.md"), wb.apply("job.toml")

    assert first.definition.work.prompt == (workspace / "words.md").read_text()
    assert (first.id, second.effect) == ("my-job", "unchanged")
    assert (first.file, second.file) == (str(workspace / "my job.md"), str(workspace / "job.toml"))


def test_markdown_as_people_save_it_is_the_same(wb, lab, workspace):
    (clean,) = wb.apply(Text(JOB, workspace, "job.md"))
    typed = JOB.replace("---\nschedule", "\n--- \n\nSchedule").replace(
        "shared\n", "Shared\nname:\n"
    )
    (workspace / "job.MD").write_bytes(b"\xef\xbb\xbf" + typed.replace("\n", " \r\n").encode())

    assert wb.apply("job.MD")[0].digest == clean.digest


@pytest.mark.parametrize("line", ["*/5 * * * *", "@hourly  # on the hour", "* * * * 1#2"])
def test_a_cron_line_needs_no_quotes_in_front_matter(wb, workspace, line):
    text = f"---\nschedule: {line}\ncommand: date\nbudget: shared\n---\n<!-- Why. -->\n"

    (applied,) = wb.apply(Text(text, workspace, "job.md"))

    assert applied.definition.schedule.cron == ("0 * * * *" if "@" in line else line)


def test_a_tilde_is_the_owners_home_and_a_missing_folder_is_named(wb, workspace):
    keys = "workspace: ~\non: {files: nowhere/*}\ncommand: date  # It's 'fine'.\nbudget: shared"

    (applied,) = wb.apply(Text(f"---\n{keys}\n---\n", workspace, "job.md"))

    assert applied.notes == (f"It watches {Path.home() / 'nowhere'}, which is not there yet.",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Just a prompt.", "has no front matter"),
        ("---\nschedule: daily\nDo it.", "has no end"),
        ("---\nDo it.\n---\n", "not a list of keys"),
        ("---\nschedule: daily\nname: a: b\n---\nGo.", "job.md:3 is not valid YAML"),
        ("---\nname: a\nname: b\n---\nGo.", "given twice"),
        ("---\nschedule: daily\n---\n", "Say what it does"),
        ("---\ncommand: date\n---\nGo.", "job.md:2: command: .*name it in context"),
        ("---\n\nlimits:\n  timeout: 5\n---\nGo.", "job.md:4: limits.timeout"),
        ("---\nprompt_file: gone.md\n---\n", "job.md:2: prompt_file: Cannot read"),
        ("---\ncommand: true\n---\n", "command: This must be text"),
        ("---\nverify: ! grep TODO a\n---\nGo.", "job.md:2: verify: YAML would drop its !"),
        ("---\ncommand:\n  rm -r out\n  make src\n---\n", "command: YAML would join its lines"),
        ('---\non:\n  poll: find "a #1"\n---\nGo.', "job.md:3: on.poll: YAML would end it"),
        ("---\non: {files: [$HOME/in]}\n---\nGo.", "Variables are not expanded"),
    ],
)
def test_a_slip_in_markdown_is_named(wb, workspace, text, words):
    with pytest.raises(BadInput, match=words):
        wb.run(Text(text, workspace, "job.md"))


def test_all_errors_come_at_once_and_none_that_only_follows_from_another(wb, lab, workspace):
    lines = [
        "---",
        "schedule: daily at 8",
        "modle: lab:m",
        "verfy: make",
        "model: opnai:gpt",
        "tools: [read_fle, shell, shel]",
        "isolate: branch",
        "base: main",
        "limits: {timeout: 5, max_cots: 1}",
        "replay_limit: 3",
        "deliver_to: ops",
        "workspace: nowhere",
        "hold: [shel, read_fle]",
        "---",
        "Go.",
    ]
    other = Text('id = "b"\nmessage = "Hello."\n', workspace, "b.toml")

    with pytest.raises(BadInput) as refusal:
        wb.apply(Text("\n".join(lines), workspace, "a.md"), other)

    places = [each.message.split(": ")[:2] for each in refusal.value.problems]
    assert [f"{where} {key}" for where, key in places] == [
        *("a.md:2 schedule", "a.md:3 modle", "a.md:4 verfy", "a.md:5 model"),
        *("a.md:6 tools", "a.md:6 tools", "a.md:7 isolate"),
        *("a.md:9 limits.max_cots", "a.md:9 limits.timeout", "a.md:10 replay_limit"),
        *("a.md:11 deliver_to", "a.md:12 workspace"),
        *("b.toml budget", "b.toml It has no schedule."),
    ]
    assert "Did you mean 'read_file'?" in refusal.value.message


def test_a_file_runs_with_no_schedule_or_budget(cli, lab, workspace):
    (workspace / "ask.md").write_text("---\nmodel: lab:m\n---\nWhat is new?\n")

    assert cli.json("run ask.md")["status"] == "succeeded"
    assert "What is new?" in lab.requests[0].prompt


@pytest.mark.parametrize(
    "written",
    [
        message(message='Two "lines" \\d\n""" of 文字\n\tend', name="N", at="2099-01-01 08:00"),
        message(message="\x1b[31m\r\n\u202e\x85 🙂 end", misfire="bounded-replay", replay_limit=3),
        message(message=None, command="df | tail -1", ok_exit=[0, 1], limits={"timeout": "10m"}),
        routine(schedule={"cron": "0 8 * * *", "dst": "literal", "ends": "2099-01-01"}),
        agent(output_schema={"type": "object", "default": None}, budget="shared"),
        agent(prompt=None, workflow="ticket-triage", inputs={"subject": "Down", "body": "It is."}),
        agent(
            tools=["shell", "fetch_url"],
            fetch_hosts=["example.com"],
            sandbox={"read": ["."], "network": "open"},
            context="date",
            verify="true",
            only_on_change=True,
            repo_instructions=False,
            limits={"max_tool_calls": 0, "max_total_tokens": 9000},
            max_retries=2,
            retry_backoff="1m",
            suppress_exact=["OK"],
        ),
    ],
    ids=["message", "controls", "command", "routine", "null", "workflow", "agent"],
)
def test_a_shown_file_applies_back_unchanged_from_anywhere(wb, cli, lab, tmp_path, written):
    wb.routine("work", version=3)(print)
    wb.apply(written)
    shown = cli("show job --file").out

    for name in ("copy.toml", "copy.md"):
        (tmp_path / name).write_text(shown)
        assert wb.apply(tmp_path / name)[0].effect == "unchanged"
