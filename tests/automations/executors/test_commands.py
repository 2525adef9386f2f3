"""Jobs that are a shell command, with no model."""

from tests.support.automations import message, outcomes


def command(text, id="job", **keys):
    return message(id, message=None, command=text, **keys)


def test_its_output_is_delivered_without_keys_or_secrets(wb, home, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-commands")
    home.secrets_file.write_text("SITE_TOKEN=hunter2-hunter2\n")
    script = 'echo "$PWD:$OPENAI_API_KEY:$SITE_TOKEN" | cat; echo aside >&2'
    wb.apply(command(script, pass_env=["SITE_TOKEN"]))

    wb.drain()

    (delivered,), (run,) = wb.inbox(), wb.history()
    assert delivered.text.startswith(f"{workspace}::[")
    assert "hunter2" not in delivered.text
    assert [entry.text for entry in wb.result(run.run_id).transcript] == ["aside"]


def test_an_exit_code_fails_it_unless_it_is_listed(wb):
    failed = wb.run(command("echo half; echo disk full >&2; exit 3"))

    assert (failed.output, failed.diagnostic.code) == ("half", "command-failed")
    assert failed.diagnostic.message == "The command exited with 3. disk full"
    assert wb.run(command("cat missing | sort")).status == "failed"
    assert wb.run(command("exit 3", ok_exit=[0, 3])).status == "succeeded"


def test_a_preview_does_not_run_it(wb, workspace):
    assert wb.run(command("touch made"), preview=True).output == "It would run: touch made"
    assert not (workspace / "made").exists()


def test_only_changed_output_is_delivered_when_that_is_asked(wb, workspace):
    wb.apply(command("cat state", only_on_change=True))
    for state in ("up", "up", "down"):
        (workspace / "state").write_text(state)
        wb.run("job")

    assert sorted(each.text for each in wb.inbox()) == ["down", "up"]


def test_commands_take_turns_in_one_folder(wb):
    alone = "mkdir busy && sleep 0.2 && rmdir busy"
    wb.apply(command(alone, "a"), command(alone, "b"))

    wb.drain()

    assert outcomes(wb) == ["succeeded", "succeeded"]
