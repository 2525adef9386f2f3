"""Files as people save and type them give the clean file's result, or name the cause."""

import pytest

from watchbill.automations.definitions.form import AutomationForm
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.base.userfiles import MAX_FILE_BYTES, read_toml
from watchbill.config import LiveConfig, load_config
from watchbill.workflows.inputs.snapshot import read_inputs

JOB = 'id = "a"\nprompt = """One\ntwo"""\nmisfire = "skip"\n'


@pytest.fixture
def read_job(tmp_path):
    def read(text):
        (tmp_path / "job.toml").write_bytes(text.encode())
        data, source = read_toml(tmp_path / "job.toml")
        return source.validate(AutomationForm, data)

    return read


def test_an_automation_as_windows_saves_it_is_the_same(read_job):
    typed = '\ufeff\r\nID = " a "\r\n\r\nPrompt = """One\r\ntwo"""  \r\nmisfire = "Skip"'

    assert read_job(typed) == read_job(JOB)


def test_a_file_may_reach_its_limit_and_not_pass_it(read_job):
    assert read_job(JOB.ljust(MAX_FILE_BYTES, "#")) == read_job(JOB)
    with pytest.raises(BadInput, match="limit of 1,048,576 bytes"):
        read_job(JOB.ljust(MAX_FILE_BYTES + 1, "#"))


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("```", "line 5.*Remove the ```"),
        ('name =\xa0"a"', "invisible character"),
        ("name = “a”", "curly"),
        ("remember_last = True", "lower case"),
        (r'context = "grep \d app.log"', "backslash twice"),
        ("name = a", "Text needs quotes"),
        ('[schedule]\nevery = "1h"\nbudget = "shared"', ":7: schedule.budget: .*above the file's"),
        ('cron = "0 8 * * *"', r"belongs under \[schedule\]"),
        ("zzz = 1", r", \.\.\. Nothing was changed"),
    ],
)
def test_a_slip_in_toml_is_named(read_job, more, words):
    with pytest.raises(BadInput, match=words):
        read_job(JOB + more)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.json", '```json\n{"topic": "T"}\n```', "a.json:1 .*Remove the ```"),
        ("a.json", '{\n"topic": “T”}', "a.json:2 .*curly"),
        ("a.json", '{"topic": "T",}', "last commas"),
        ("a.yaml", "a: 1\ntopic: Plans: which?", "a.yaml:2 .*at column 13.*quotes round text"),
        ("a.yaml", "topic:\n\t- T", "a.yaml:2 .*never tabs"),
    ],
)
def test_a_slip_in_json_or_yaml_is_named(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)

    with pytest.raises(BadInput, match=words):
        read_inputs(tmp_path / name)


def test_yaml_may_hold_as_many_values_as_json(tmp_path):
    (tmp_path / "a.yaml").write_text(f"a: &a {[0] * 500}\nb: [{'*a,' * 300}]")

    assert len(read_inputs(tmp_path / "a.yaml")["b"]) == 300


def test_a_key_pasted_without_its_name_is_pointed_at_and_not_repeated(home, caplog):
    home.secrets_file.write_bytes(b"\xef\xbb\xbfexport A_KEY = 'one' \r\n\r\n\r\nsk-pasted\r\n")

    assert Secrets.load(home).get("A_KEY") == "one"
    assert "secrets.env:4 is not NAME=value" in caplog.text
    assert "sk-pasted" not in caplog.text


def test_a_configuration_in_utf_16_is_not_taken_for_one_that_names_no_database(home):
    home.config_file.write_text('database = "postgresql:///watchbill"', encoding="utf-16")

    for read in (load_config, lambda home: LiveConfig(home, forgiving=True)):
        with pytest.raises(BadInput, match="Save it as UTF-8"):
            read(home)
