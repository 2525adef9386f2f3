import pytest

from tests.support.automations import agent, message, outcomes, provider, write_toml
from watchbill import BadInput, Refused


def test_applying_twice_changes_nothing_and_an_edit_raises_the_version(wb):
    (first,) = wb.apply(message())
    entries = wb.audit()
    (again,) = wb.apply(dict(reversed(message().items())))
    assert (again.effect, again.version, again.digest) == ("unchanged", 1, first.digest)
    assert wb.audit() == entries

    (edited,) = wb.apply(message(message="Other."))

    assert (edited.effect, edited.version) == ("updated", 2)
    assert edited.digest != first.digest


def test_values_that_only_python_takes_for_equal_are_a_change(wb, lab):
    def effect(value):
        return wb.apply(agent(output_schema={"const": value}))[0].effect

    assert list(map(effect, [1, True, True, 1, 1.0])) == [
        "created",
        "updated",
        "unchanged",
        "updated",
        "unchanged",
    ]


@pytest.mark.parametrize(
    "written",
    [
        lambda key: agent(prompt=f"Sign in with {key}."),
        lambda key: agent(context=f"curl -u me:{key} example.com"),
        lambda key: message(on={"poll": f"list --token {key}"}),
    ],
    ids=["prompt", "context", "poll"],
)
def test_a_key_that_is_typed_into_a_job_is_not_stored(wb, home, lab, written):
    key = "zq81-hh20-ab3d-77f0"
    home.secrets_file.write_text(f"SITE_TOKEN={key}\nDB_PASSWORD=postgres\n")

    for store in (wb.apply, wb.run):
        with pytest.raises(BadInput, match="the value of SITE_TOKEN") as refused:
            store(written(key))
        assert key not in str(refused.value)

    assert wb.apply(written("postgres"))[0].effect == "created"


def test_the_defaults(wb, lab):
    plain, with_tools = wb.apply(agent(), agent("other", tools=["Read_File"]))

    definition = plain.definition
    assert definition.tools == ()
    assert definition.limits.model_dump(mode="json", exclude_none=True) == {
        "timeout": "10m",
        "max_tool_calls": 0,
        "max_output_tokens": 8192,
        "ceiling": {"tokens": 2_000_000},
    }
    assert (definition.misfire, definition.overlap) == ("latest", "skip")
    assert (definition.retry_safety, definition.max_retries) == ("never", 0)
    assert with_tools.definition.tools == ("read_file",)
    assert with_tools.definition.limits.max_tool_calls == 100
    assert with_tools.definition.limits.timeout.total_seconds() == 30 * 60


def test_a_later_change_of_configuration_needs_another_apply(wb, model, configure):
    preset = '[presets.default]\nmodel = "lab:{0}"\ninstructions = "Be {0}."\n'
    configure(provider(model) + preset.format("old"))
    wb.apply(agent(model=None))
    configure(provider(model) + preset.format("new"))

    wb.drain()
    assert (model.requests[0]["model"], "Be old." in model.requests[0].text) == ("old", True)
    assert "drift" in {finding.code for finding in wb.doctor().findings}

    assert wb.apply(agent(model=None))[0].effect == "updated"
    assert "drift" not in {finding.code for finding in wb.doctor().findings}


def test_a_change_is_refused_when_the_version_has_moved(wb):
    wb.apply(message())
    assert wb.pause("job", expected_version=1).version == 2

    with pytest.raises(Refused, match="now at version 2"):
        wb.delete("job", expected_version=1)

    assert wb.show("job").state == "paused"


def test_an_edit_leaves_a_paused_automation_paused(wb):
    wb.apply(message())
    wb.pause("job")

    (edited,) = wb.apply(message(every="2h"))
    wb.drain()

    assert (edited.state, edited.next_times, wb.history()) == ("paused", (), [])


def test_deleting_keeps_the_history_by_its_snapshot(wb, clock):
    wb.apply(message())
    wb.drain()
    wb.apply(message(message="Other."))
    wb.delete("job")
    clock.advance("1h")
    wb.drain()

    (run,) = wb.history("job")
    assert wb.result(run.run_id[:6]).definition.work.text == "Hello."
    assert wb.list() == []
    assert wb.apply(message())[0].effect == "created"


def test_no_budget_is_refused_unless_that_is_allowed(wb, configure):
    with pytest.raises(BadInput, match="allow_unbudgeted"):
        wb.apply(message(budget=None))

    configure("allow_unbudgeted = true")
    wb.apply(message(budget=None))
    wb.drain()

    assert outcomes(wb) == ["succeeded"]


def test_ids_are_found_by_a_unique_prefix(wb):
    wb.apply(message("log"), message("log-watch"), message("日报"), message("lamp"))

    assert [wb.show(typed).id for typed in ("log", "LOG-", "日")] == ["log", "log-watch", "日报"]
    with pytest.raises(BadInput, match="more than one"):
        wb.show("l")
    with pytest.raises(BadInput, match="Did you mean 'lamp'"):
        wb.show("lmap")


@pytest.mark.parametrize(
    ("keys", "place", "remedy"),
    [
        ({"promt": "x"}, "promt", "Did you mean 'prompt'?"),
        ({"timeout": "5s"}, "timeout", "belongs under [limits]"),
        ({"cron": "0 8 * * *", "timezone": "Europe/Berln"}, "schedule.timezone", "Europe/Berlin"),
        ({"cron": "0 0 30 2 *"}, "schedule.cron", "never"),
        ({"cron": "0 0 8 * * *"}, "schedule.cron", "five"),
        ({"every": "500ms"}, "schedule.every", "1s"),
        ({"at": "2020-01-01 08:00"}, "schedule", "in the future"),
        ({"model": "gpt"}, "model", "PROVIDER:MODEL"),
        ({"model": "opnai:gpt"}, "model", "'openai'"),
        ({"preset": "coder"}, "preset", "[presets.NAME]"),
        ({"tools": ["read_fle"]}, "tools", "'read_file'"),
        ({"workspace": "nowhere"}, "workspace", "Create it"),
        ({"deliver_to": "ops"}, "deliver_to", "inbox"),
        ({"budget": "team"}, "budget", "[budgets.team]"),
        ({"budget": {"runs": 1, "per": "1d", "cost": 9}}, "budget", "Add its prices"),
        ({"message": "Both."}, "message", "Remove one"),
        ({"only_on_change": True}, "only_on_change", "Add context"),
        ({"limits": {"timeout": 60}}, "limits.timeout", '"90s"'),
        ({"every": "1M"}, "schedule.every", "minutes or months"),
        ({"budget": {"runs": 1, "per": "1M"}}, "budget.per", '"month"'),
        ({"overlap": "queue"}, "overlap", "queue-one"),
    ],
)
def test_one_bad_file_names_its_place_and_remedy_and_applies_nothing(
    cli, lab, workspace, keys, place, remedy
):
    good = write_toml(workspace / "good.toml", message("good"))
    bad = write_toml(workspace / "bad.toml", agent("bad", **keys))
    lines = bad.read_text().splitlines()
    key = place.rpartition(".")[2]
    line = next(n for n, text in enumerate(lines, 1) if text.strip("[]").split(" ")[0] == key)

    printed = cli("apply", good, bad, code=2)

    assert f"{bad}:{line}: {place}: " in printed.err
    assert remedy in printed.err
    assert cli.json("list") == []


def test_two_files_with_one_id_are_refused(wb):
    with pytest.raises(BadInput, match="also the id"):
        wb.apply(message(), message(message="Other."))


def test_a_file_saved_on_windows_gives_the_same_definition(wb, workspace):
    clean = write_toml(workspace / "job.toml", message(overlap="queue-one", message="你好"))
    digest = wb.apply(clean)[0].digest
    typed = clean.read_text().replace("overlap", "Overlap").replace("queue-one", " Queue_One")
    clean.write_bytes(b"\xef\xbb\xbf" + typed.replace("\n", "  \r\n\r\n").encode())

    assert wb.apply(clean)[0].digest == digest


@pytest.mark.parametrize(
    "keys", [{"output_schema": {"type": "object", "maxProperties": 2**63}}, {"\ud800": 1}]
)
def test_a_value_that_cannot_be_stored_is_bad_input(wb, lab, keys):
    with pytest.raises(BadInput):
        wb.apply(agent(**keys))
