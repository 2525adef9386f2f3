import pytest

from tests.support.automations import agent, message, provider
from tests.support.model_server import asked_in, fail, say
from watchbill.automations.definitions.applied import Scope
from watchbill.base.errors import Refused
from watchbill.learning.guidance import rules
from watchbill.learning.proofs import Tally

MISS, HIT = "not-achieved", "achieved"


@pytest.fixture(autouse=True)
def _job(owner):
    owner.apply()


def candidates(owner):
    return [each["automation_id"] for each in owner.cli.json("guidance candidates")]


def test_advice_that_does_not_help_is_retired_by_recovery(owner):
    cli = owner.cli
    for _ in range(5):
        assert candidates(owner) == []
        cli("verdict", cli.json("run job")["run_id"], MISS)
    assert candidates(owner) == ["job"]
    assert "job could use advice: 5 of 5 missed" in owner.titles()

    proposal = cli.json("guidance advise job", "Name the host.")
    assert "Name the host." not in cli("run job --show-prompt").out
    cli("approve", proposal["id"])
    assert "Name the host." in cli("run job --show-prompt").out

    cli("recovery enable --retire-guidance")
    for _ in range(5):
        owner.later("15m")
        assert len(cli.json("guidance list")) == 1
        cli("verdict", cli.json("run job")["run_id"], MISS)
        assert owner.last_prompt.endswith("Name the host.")
    owner.later("15m")

    (rule,) = cli.json("guidance list --all")
    assert (rule["state"], rule["retired_by"]) == ("retired", "automation:recovery-main")
    assert "5 of 5 missed; sent in 5 runs" in cli("guidance list --all").out
    cli("run job")
    assert owner.last_prompt == "Report."


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([MISS, "partial", HIT, HIT, HIT], ["job"]),
        ([MISS, MISS, HIT, HIT, HIT, HIT], []),
        ([MISS] * 8 + [HIT] * 13, []),
    ],
)
@pytest.mark.slow
def test_a_candidate_missed_two_fifths_of_its_last_twenty(owner, verdicts, expected):
    owner.judge(*verdicts)

    assert candidates(owner) == expected


def test_failures_and_withdrawn_verdicts_teach_nothing_and_only_prompts_take_advice(owner):
    owner.apply(message("fixed"))
    owner.judge(*[MISS] * 5, id="fixed")
    owner.model.script(fail(500))
    runs = owner.judge(*[MISS] * 5, None)

    owner.wb.verdict(runs[0], "withdraw")

    assert candidates(owner) == []
    assert owner.refusal("guidance advise job Try") == "not-a-candidate"


@pytest.mark.parametrize(
    ("attributed", "baseline", "unhelpful"),
    [
        ((4, 4), (5, 2), False),
        ((5, 2), (5, 2), True),
        ((5, 2), (5, 3), False),
        ((10, 6), (5, 3), True),
        ((6, 2), (5, 2), False),
    ],
)
def test_a_rule_is_unhelpful_only_with_enough_misses_and_no_gain(attributed, baseline, unhelpful):
    assert rules.is_unhelpful(Tally(*attributed), Tally(*baseline)) is unhelpful


def test_only_a_production_prompt_that_was_sent_is_an_exposure(owner, configure):
    owner.advise()
    owner.wb.run("job", preview=True)
    assert "Name the host." in owner.last_prompt
    owner.wb.apply(agent(context="true"))
    owner.judge(MISS)
    configure(provider(owner.model, key_env="ABSENT_KEY"))
    owner.wb.apply(agent())
    owner.judge(MISS)

    (rule,) = owner.cli.json("guidance list")
    assert (rule["exposures"], rule["attributed"]["judged"]) == (0, 0)


def test_advice_stays_with_its_automation_and_scope(owner, tmp_path):
    owner.advise()

    owner.wb.run(agent("other"))
    owner.wb.run(agent(workspace=str(tmp_path)))

    assert [asked_in(request.prompt) for request in owner.model.requests[-2:]] == ["Report."] * 2


def test_one_rule_is_active_and_the_owner_can_retire_it_at_any_time(owner):
    owner.judge(*[MISS] * 5)
    first, second = (owner.cli.json("guidance advise job", text)["id"] for text in "AB")

    owner.cli("approve", first)

    assert owner.cli.json("approve", second, code=1)["state"] == "conflicted"
    assert owner.refusal("guidance advise job C") == "rule-active"
    retired = owner.cli.json("guidance retire job")
    assert owner.cli.json("guidance retire", retired["id"][:6].lower()) == retired
    owner.cli("approve", owner.cli.json("guidance advise job A")["id"])
    assert len(owner.cli.json("guidance list --all")) == 2


def test_a_corrected_verdict_conflicts_with_the_proposal_that_rested_on_it(owner):
    runs = owner.judge(*[MISS] * 5)
    proposal = owner.cli.json("guidance advise job Try")["id"]

    owner.wb.verdict(runs[0], HIT)

    assert "has changed" in owner.cli.json("approve", proposal, code=1)["reason"]
    assert owner.cli.json("guidance list") == []


def test_no_more_than_four_kibibytes_reach_a_prompt(owner):
    longest = "x" * rules.MAX_ADVICE_BYTES
    assert owner.refusal("guidance advise job", "长" * 1400, code=2) == "advice-too-long"
    assert owner.refusal("guidance advise job", " \r\n", code=2) == "no-advice"

    owner.advise(longest)
    owner.run()

    assert len(owner.last_prompt.removeprefix("Report.\n\n").encode()) == 4096


def test_the_analyst_drafts_a_proposal_from_misses_and_comments_with_no_tools(owner):
    owner.wb.apply(agent(tools=["read_file"]))
    owner.model.script(say("Something broke."))
    for _ in range(5):
        owner.run("job", MISS, "Say which host.")
    owner.model.script(say("Always name the host."))

    proposal = owner.cli.json("guidance draft job")

    request = owner.model.requests[-1]
    assert (len(owner.model.requests), request.tool_names) == (6, [])
    assert "Something broke.\n</untrusted-" in request.prompt
    assert "The owner's comment: Say which host." in request.prompt
    assert (proposal["state"], proposal["diff"]) == ("pending", "+Always name the host.")
    assert owner.cli.json("guidance list") == []
    assert not any("name the host" in each.text for each in owner.wb.inbox())


def test_the_analyst_is_budgeted_and_a_cut_off_answer_is_not_proposed(owner):
    owner.judge(*[MISS] * 5)
    owner.configure('[budgets.previews]\nruns = 1\nper = "1d"')
    owner.model.script(say("Always", finish="length"))

    assert owner.refusal("guidance draft job") == "output-cut-off"
    assert owner.refusal("guidance draft job") == "budget-spent"
    assert (len(owner.model.requests), owner.wb.pending()) == (6, [])


def test_a_rollback_is_recomputed_by_version_and_replays(owner):
    rule = owner.advise()
    runs = owner.judge(*[MISS] * 5)

    def roll_back(version, operation="first"):
        with owner.wb._engine.write() as ctx:
            return rules.roll_back(ctx, rule, version=version, operation_id=operation, actor="t")

    owner.wb.verdict(runs[0], HIT)
    with pytest.raises(Refused, match="no longer speak against"):
        roll_back(1)
    owner.wb.verdict(runs[0], MISS)
    with pytest.raises(Refused, match="has changed"):
        roll_back(2)

    assert [roll_back(1).replayed, roll_back(1).replayed] == [False, True]
    with pytest.raises(Refused, match="something else"):
        roll_back(2)


def test_retiring_by_automation_says_why_that_names_no_single_rule(owner):
    assert "has active advice" in owner.cli("guidance retire job", code=2).err

    with owner.wb._ledger.write() as tx:
        for key in "ab":
            rules.add(tx, key * 10, Scope(f"/{key}", "default"), "job", "Be brief.", Tally(5, 5))

    assert "advice in 2 scopes" in owner.cli("guidance retire job", code=2).err
    assert owner.cli.json("guidance retire G-a")["state"] == "retired"


@pytest.mark.parametrize("fate", ["deleted", "moved"])
def test_advice_that_no_run_would_get_is_neither_offered_nor_approved(owner, tmp_path, fate):
    owner.judge(*["not-achieved"] * 5)
    filed = owner.cli.json("guidance advise job", "Name the host.")["id"]
    (tmp_path / "elsewhere").mkdir()

    owner.wb.delete("job")
    if fate == "moved":
        owner.apply(agent(workspace=str(tmp_path / "elsewhere")))

    assert owner.cli.json("guidance candidates") == []
    assert owner.refusal("guidance advise job", "Be brief.") == "out-of-reach"
    assert owner.wb.approve(filed).state == "conflicted"
