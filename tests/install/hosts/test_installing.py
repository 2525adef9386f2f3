"""The files that installing writes and leaves alone. test_in_each_host.py runs the real hosts."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from watchbill.base.errors import BadInput
from watchbill.install.hosts import dsh_patch, installer

ROWS = [{"id": "ours", "config": {"path": '/家/a "b" #c'}}]


@pytest.fixture
def install(cli, account, tmp_path, workspace):
    """`install claude-code`, with a program that only lists the plugin."""
    program = tmp_path / "claude"
    listed = [{"id": "watchbill@skills-dir", "enabled": True}]
    program.write_text(f"#!/bin/sh\necho '{json.dumps(listed)}'\n")
    program.chmod(0o755)
    return lambda *options, code=0: cli.json(
        "install claude-code --command", program, *options, code=code
    )


@pytest.fixture
def plugin(account):
    return account / ".claude/skills/watchbill"


@pytest.mark.parametrize("name", ["dsh", "claude-code", "codex"])
def test_a_dry_run_starts_nothing_and_writes_nothing(cli, account, home, name):
    printed = cli("install", name, "--command", "false", "--dry-run")

    assert "skills/runbook/SKILL.md" in printed.out
    assert list(account.iterdir()) == []
    assert not (home.path / "plugins").exists()


def test_the_manuals_example_works(install, cli, plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    manual = (Path(__file__).parents[3] / "docs/guides/plug-in.md").read_text()
    lines = re.findall(r"^watchbill (?:install|doctor|uninstall).*", manual, re.M)

    was_there = []
    for line in lines:
        cli(line.removeprefix("watchbill").partition("#")[0])
        was_there.append(plugin.exists())

    assert was_there == [False, True, True, False]


def test_an_option_that_is_left_out_stays_as_it_was(install, plugin, configure):
    def offered():
        server = json.loads((plugin / ".mcp.json").read_text())["mcpServers"]["watchbill"]
        return server["args"][4:], sorted(path.name for path in plugin.glob("skills/*"))

    configure("[presets.coder]")
    install("--tools", " Forge, automations", "--preset", "CODER")
    chosen = ["--tools=automations", "--tools=forge", "--preset=coder"]
    assert offered() == (chosen, ["watchbill-forge"])
    assert install()["changes"] == []

    install("--tools", "runbooks")
    assert offered() == (["--tools=runbooks", "--preset=coder"], ["runbook"])
    install("--tools", "all")
    assert offered() == (["--preset=coder"], ["runbook", "watchbill-forge"])


@pytest.mark.parametrize(
    ("options", "code", "error"),
    [
        ("--tools runbok", 2, "unknown-tool-family"),
        ("--preset nobody", 2, "unknown-preset"),
        ("--package nothing", 2, "unknown-workflow"),
        ("--command no-such-program", 1, "missing-host"),
    ],
)
def test_a_wrong_option_changes_nothing(install, account, options, code, error):
    assert install(*options.split(), code=code)["error"]["code"] == error
    assert list(account.iterdir()) == []


def test_a_run_cannot_remove_the_guard(install, plugin, monkeypatch):
    install()
    monkeypatch.setenv("WATCHBILL_RUN", "run-1")

    assert install("--uninstall", code=1)["error"]["code"] == "inside-run"
    assert plugin.exists()


def test_a_folder_of_the_owners_is_neither_filled_nor_removed(install, plugin):
    plugin.mkdir(parents=True)
    (plugin / "SKILL.md").write_text("Mine.")

    for options in ([], ["--uninstall"]):
        assert install(*options, code=1)["error"]["code"] == "foreign-plugin"
    assert [path.name for path in plugin.iterdir()] == ["SKILL.md"]


def test_another_home_takes_over_only_after_an_uninstall(
    cli, install, plugin, tmp_path, monkeypatch
):
    install()
    other = tmp_path / "the owner's $home 家"
    monkeypatch.setenv("WATCHBILL_HOME", str(other))

    assert install(code=1)["error"]["code"] == "other-home"
    assert cli.json("uninstall claude-code --dry-run")["changes"]
    cli("uninstall claude-code")
    assert not plugin.exists()
    assert install()["guard_live"]
    hooks = json.loads((plugin / "hooks/hooks.json").read_text())["hooks"]
    assert shlex.split(hooks["PreToolUse"][0]["hooks"][0]["command"])[-1] == str(other)


def test_doctor_finds_a_changed_plugin_and_installing_fixes_it(install, plugin, cli):
    install()
    (plugin / "hooks/hooks.json").write_text("{}")

    (problem,) = [each for each in cli.json("doctor", code=1)["findings"] if each["needs_owner"]]
    assert (problem["code"], problem["subject"]) == ("plugin-outdated", "claude-code")
    install()
    cli("doctor")


@pytest.mark.parametrize("was_chosen", [True, False])
def test_doctor_says_how_to_reach_settings_that_this_shell_does_not_choose(
    install, cli, account, monkeypatch, was_chosen
):
    folder, other = account / ".claude", account / "at work"
    if was_chosen:
        folder, other = other, folder
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder))
    install()
    (folder / "skills/watchbill/hooks/hooks.json").write_text("{}")
    assert "CLAUDE_CONFIG_DIR" not in cli("doctor", code=1).out

    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(other))

    first = f"export CLAUDE_CONFIG_DIR='{folder}'" if was_chosen else "unset CLAUDE_CONFIG_DIR"
    assert f"First run `{first}`. Run `watchbill install" in cli("doctor", code=1).out


def test_uninstalling_from_a_codex_that_is_gone_names_the_way_out(cli, account):
    settings = account / ".codex/config.toml"
    settings.parent.mkdir()
    settings.write_text('[plugins."watchbill@watchbill"]\nenabled = true\n')
    uninstall = "install codex --uninstall --command no-such-program"

    for options in ("--dry-run", ""):
        error = cli.json(f"{uninstall} {options}", code=1)["error"]
        assert error["code"] == "missing-host"
        assert f"delete the tables that name watchbill from {settings}" in error["remedy"]

    settings.write_text("")
    cli(uninstall)


def test_the_nearest_setting_decides_whether_hooks_run(install, account):
    (account / ".claude").mkdir()
    (account / ".claude/settings.json").write_bytes(b'\xef\xbb\xbf{"disableAllHooks": true}\r\n')
    assert install(code=1)["error"]["code"] == "guard-off"

    Path(".claude").mkdir()
    Path(".claude/settings.json").write_text('{"disableAllHooks": false}')
    assert install()["guard_live"]


@pytest.mark.parametrize(
    "own",
    [
        "# Nothing yet.",
        "# Nothing yet.\n[]\n",
        '[{"id": "mine"}]',
        "[\n  {id: mine},\n]\n",
        "- id: mine\n  disabled: !!js process.env.X # Why.",
        "\ufeff- id: mine\r\n\r\n- id: 我的\r\n",
        "---\n\n  - id: mine\n...\n",
    ],
)
def test_rows_go_into_any_list_and_come_out_without_a_trace(tmp_path, own):
    kept, path = tmp_path / "dotfile", tmp_path / "cordis.patch.yml"
    kept.write_bytes(own.encode())
    kept.chmod(0o600)
    path.symlink_to(kept)

    installer.perform(list(dsh_patch.set_rows(path, ROWS)))
    assert rows_of(kept.read_bytes()) == ROWS + (rows_of(own) or [])
    assert list(dsh_patch.set_rows(path, ROWS)) == []

    installer.perform(list(dsh_patch.set_rows(path, [])))
    assert (kept.read_bytes(), kept.stat().st_mode & 0o777) == (own.encode(), 0o600)


@pytest.mark.parametrize("own", ["id: mine", "- key: 'sk-secret\n"])
def test_a_patch_that_is_no_list_is_refused_and_not_quoted(tmp_path, own):
    path = tmp_path / "cordis.patch.yml"
    path.write_text(own)

    with pytest.raises(BadInput, match="YAML list") as raised:
        list(dsh_patch.set_rows(path, ROWS))
    assert "sk-secret" not in str(raised.value)


def rows_of(text):
    return yaml.load(text, yaml.BaseLoader)
