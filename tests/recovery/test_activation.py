import tomllib

import pytest
import sqlalchemy as sa

from tests.recovery import stage
from tests.recovery.stage import JOB, codes, enable, latest
from tests.support.automations import message, outcomes, routine, slots
from watchbill.learning import tables as learning_tables
from watchbill.ledger import duty
from watchbill.recovery import activation, attestation

STEPS = [
    "authority-admission",
    "ledger-reconcile",
    "retention-maintenance",
    "t1-effects",
    "regression-rollback",
    "incident-review",
    "verification",
]


def job(owner):
    return tomllib.loads(owner.home.config_file.read_text())["recovery"]["main"]


def by_hand(workspace, state, name="main", nonce="first"):
    return f"""
[recovery.{name}]
state = "{state}"
nonce = "{nonce}"
workspace = "{workspace}"
schedule = {{every = "1m"}}
budget = "shared"
"""


def test_enable_with_no_arguments_previews_and_activates(owner):
    owner.configure("# 我的备注")
    assert owner.cli.json("recovery status")["jobs"] == []

    receipt = owner.cli.json("recovery enable")

    assert (receipt["status"], receipt["preview"], receipt["state"]) == (
        "succeeded",
        True,
        "active",
    )
    assert [ctx["step"] for ctx in receipt["steps"]] == STEPS
    assert "# 我的备注" in owner.home.config_file.read_text()
    owner.later("15m")
    assert [ctx.status for ctx in latest(owner).steps] == ["done", *["noop"] * 5, "done"]
    assert "no-open-circuit" in owner.cli("recovery receipt", latest(owner).run_id[:8]).out
    assert owner.cli.json("recovery enable")["nonce"] == receipt["nonce"]
    assert (owner.model.requests, owner.titles()) == ([], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"15m"', '"5m"'),
        ("runs = 192", "runs = 193"),
        ("/hook", "/other"),
        ("retire_guidance = true", 'max_step_duration = "11s"'),
    ],
)
def test_a_changed_plan_is_refused_until_it_is_previewed_again(owner, receiver, old, new):
    owner.configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
    first = enable(owner, deliver_to="ops")
    owner.wb.apply(message("other"))

    owner.edit_config(old, new)
    owner.later("1h")

    assert (owner.wb.show(JOB).state, latest(owner)) == ("paused", None)
    assert f"{JOB}: incident open (refused plan changed)" in owner.titles()
    assert "recovery-refused" in owner.findings()
    assert outcomes(owner.wb, "other") == ["succeeded"]
    assert owner.refusal("recovery preview") == "plan-changed"

    assert owner.cli.json("recovery enable")["nonce"] != first.nonce
    assert owner.wb.show(JOB).state == "active"
    assert not {"recovery-refused", "incident-open"} & owner.findings()


def test_a_shared_budget_is_part_of_the_plan_even_before_the_daemon_notices(owner, workspace):
    owner.configure(by_hand(workspace, "preview"))
    enable(owner)

    owner.configure('[budgets.shared]\nruns = 99\nper = "1d"')

    assert owner.cli.json("run", JOB, code=1)["diagnostic"]["code"] == "plan-changed"
    assert codes(latest(owner)) == ["plan-changed"]


def test_a_job_written_by_hand_needs_its_preview(owner, workspace):
    owner.configure(by_hand(workspace, "active"))
    owner.later()
    assert "no successful preview" in owner.cli("recovery status").out

    owner.edit_config('"active"', '"preview"')
    owner.later()
    owner.later("10m")
    assert [run.mode for run in owner.wb.history(JOB)] == ["preview"]

    owner.edit_config('"preview"', '"active"')
    owner.later()
    owner.later("1m")
    assert latest(owner).status == "succeeded"


def test_no_slot_comes_due_after_a_crash_in_the_preview(owner, monkeypatch):
    def die(*arguments, **keys):
        raise stage.Killed

    with monkeypatch.context() as patch, pytest.raises(stage.Killed):  # noqa: PT012
        patch.setattr(
            "watchbill.automations.scheduler.coordinator.Coordinator.run_in_foreground", die
        )
        enable(owner)
    owner.later("1d")

    assert (job(owner)["state"], owner.wb.show(JOB).state) == ("preview", "paused")
    assert latest(owner) is None


def test_a_failed_preview_activates_nothing(owner):
    owner.configure('[[rules]]\neffect = "deny"\nactions = ["run"]')

    receipt = owner.cli.json("recovery enable", code=1)

    assert (receipt["code"], receipt["state"]) == ("denied-by-rule", "preview")
    assert owner.wb.show(JOB).state == "paused"


def test_a_preview_changes_nothing(owner):
    stage.trouble_everywhere(owner)
    ours = (each.name for each in vars(learning_tables).values() if isinstance(each, sa.Table))
    others = [*ours, "recovery_probes", "automations", "tasks", "circuits", "incidents", "inbox"]
    before = [owner.sql(f"SELECT * FROM {table}") for table in others]

    receipt = owner.cli.json("recovery preview")

    assert [ctx["status"] for ctx in receipt["steps"]] == ["done", *["planned"] * 5, "done"]
    assert all(ctx["before_digest"] == ctx["after_digest"] for ctx in receipt["steps"])
    assert [owner.sql(f"SELECT * FROM {table}") for table in others] == before
    assert owner.sql(f"SELECT * FROM reservations WHERE account = 'automation:{JOB}'") == []


@pytest.mark.parametrize("how", ["disable", "remove"])
def test_a_job_that_is_disabled_or_removed_is_paused(owner, how):
    before = owner.home.config_file.read_text()
    enable(owner)

    if how == "disable":
        owner.cli("recovery disable")
    else:
        owner.edit_config(owner.home.config_file.read_text(), before)
    owner.later("1h")

    assert (owner.wb.show(JOB).state, len(slots(owner.wb, JOB))) == ("paused", 1)
    assert owner.refusal("resume", JOB) == "system-owned"


def test_bad_jobs_are_refused_and_the_file_is_left_alone(owner, workspace):
    owner.wb.apply(message("recovery-mine"))
    before = owner.home.config_file.read_text()

    assert owner.refusal("recovery enable --deliver-to=nowhere", code=2) == "unknown-channel"
    assert owner.refusal("recovery enable --every=often", code=2) == "invalid-input"
    assert owner.refusal("recovery enable", "a b", code=2) == "invalid-input"
    assert owner.refusal("recovery enable mine") == "id-taken"
    assert owner.home.config_file.read_text() == before

    owner.configure(by_hand(workspace, "paused") + by_hand(workspace, "paused", "twin"))
    assert "main has this too" in owner.cli("recovery status", code=2).err


@pytest.mark.parametrize(
    ("old", "new"), [('every = "1m"', 'at = "2020-01-01"'), ('workspace = "', 'workspace = "~no')]
)
def test_a_job_that_cannot_be_planned_holds_up_no_other(owner, tmp_path, old, new):
    owner.configure(by_hand(tmp_path, "preview", "broken").replace(old, new))

    enable(owner)

    attested = owner.wb.health().recovery.attestation.jobs
    assert [each.state for each in attested] == ["refused", "active"]
    assert "recovery-refused" in owner.findings()


def test_enable_adds_to_an_inline_table_too(owner):
    owner.edit_config("[providers", "Recovery = {}\r\n[providers")

    enable(owner)

    assert owner.wb.show(JOB).state == "active"


def test_an_automation_cannot_borrow_the_routine(owner):
    enable(owner)

    run = owner.wb.run(routine("main", routine="watchbill.recovery"))

    assert run.diagnostic.code == "not-a-job"


def test_a_slow_earlier_start_cannot_overwrite_the_attestation(owner, workspace):
    def take_duty_and_start():
        with owner.wb._engine.write() as ctx:
            duty.supersede(ctx.tx, 0)
            return attestation.start(ctx.tx)

    def finish(generation):
        with owner.wb._engine.write() as ctx:
            activation.settle(ctx, generation, owner.home.path)
        return owner.wb.health().recovery.attestation

    receipt = enable(owner)
    owner.configure(by_hand(workspace, "paused", "idle"))
    earlier, later = take_duty_and_start(), take_duty_and_start()
    assert (finish(earlier).generation, finish(earlier).digest) == (earlier + 1, None)

    attested = finish(later)
    owner.edit_config('"active"', '"paused"')

    assert finish(earlier) == attested
    assert owner.wb.show(JOB).state == "active"
    assert [(each.id, each.state) for each in attested.jobs] == [
        ("recovery-idle", "paused"),
        (JOB, "active"),
    ]
    assert attested.jobs[1].plan_digest == receipt.plan_digest
    assert finish(later).digest != attested.digest


def test_enabling_a_job_by_its_automations_id_makes_no_second_job(owner):
    enable(owner)
    owner.cli("recovery disable", JOB)

    owner.cli("recovery enable", JOB)

    jobs = owner.cli.json("recovery status")["jobs"]
    assert [(each["name"], each["state"]) for each in jobs] == [("main", "active")]


def test_enable_reports_in_a_few_lines_and_names_the_folders_that_it_leaves_out(owner, tmp_path):
    (other := tmp_path / "other").mkdir()
    owner.wb.apply(message("here"), message("there", workspace=str(other)))

    shown = owner.cli("recovery enable").out

    assert "retires advice" in shown
    assert f"does not cover the automations in {other}." in shown
    assert len(shown.splitlines()) == 5
    assert owner.cli.json("recovery enable --workspace", other)["uncovered"] == []


def test_a_run_reports_in_plain_lines_what_it_did_and_which_folders_it_left_out(owner, tmp_path):
    (other := tmp_path / "other").mkdir()
    stage.break_circuits(owner, "job")
    enable(owner)
    assert "It would retry the stopped automation job." in owner.cli("recovery status").out

    assert owner.wb.run(JOB).output == "It retried the stopped automation job."
    owner.wb.drain()
    owner.wb.apply(message("there", workspace=str(other)))

    assert owner.wb.run(JOB).output.splitlines()[:2] == [
        "There was nothing to do.",
        f"It does not cover the automations in {other}.",
    ]
    assert "noop" not in owner.cli("recovery status").out
    assert not [each for each in owner.wb.inbox() if "nothing to do" in each.text]


def test_enable_gives_an_existing_job_the_whole_catalog_unless_told_otherwise(owner):
    kept = owner.cli("recovery enable --keep-guidance").out
    assert "recovery enable main --retire-guidance" in kept

    assert "retires advice that does not help" in owner.cli("recovery enable").out

    (job,) = owner.cli.json("recovery status")["jobs"]
    assert (job["state"], job["retire_guidance"], job["proven"]) == ("active", True, True)


def test_running_it_while_it_is_off_gives_a_remedy_and_no_incident(owner):
    enable(owner)
    owner.cli("recovery disable")

    error = owner.cli.json("run", JOB, code=1)["error"]

    assert "watchbill recovery enable" in error["remedy"]
    assert (owner.titles(), latest(owner)) == ([], None)
