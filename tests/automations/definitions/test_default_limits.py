"""A job with no [limits]: room for real work, and a ceiling so that it cannot run away."""

import pytest

from tests.support.automations import agent, message, outcomes, provider
from tests.support.model_server import call, hold, say
from watchbill import BadInput

LIST = ("list_files", {})


@pytest.fixture
def priced(model, configure):
    """A token costs a tenth of a cent."""
    prices = "prices.m = {input = 1000, output = 1000}\n"
    configure(f'{provider(model)}{prices}[budgets.team]\nruns = 9\ncost = 1\nper = "1d"')
    return model


def test_a_reply_may_be_as_long_as_the_model_allows(wb):
    sizes = {
        "anthropic:claude-sonnet-5": 128_000,
        "anthropic:claude-opus-4-5": 64_000,
        "openai:gpt-4o-mini": 16_384,
        "openai:gpt-4-turbo": 4096,
        "ollama:gpt-5-lookalike": 8192,
    }

    applied = wb.apply(*(agent(f"job-{n}", model=name) for n, name in enumerate(sizes)))

    assert [each.definition.limits.max_output_tokens for each in applied] == list(sizes.values())


def test_a_priced_run_stops_at_two_dollars_unless_it_has_a_cap_of_its_own(wb, priced):
    priced.script(*[call(LIST, usage=(690, 10))] * 4, say("Done."))
    stopped = wb.run(agent(tools=["list_files"]))
    priced.script(*[call(LIST, usage=(690, 10))] * 4, say("Done."))
    finished = wb.run(agent(tools=["list_files"], limits={"max_cost": 9}))

    assert (stopped.diagnostic.code, stopped.usage.cost) == ("cost-cap", pytest.approx(2.1))
    assert finished.status == "succeeded"


def test_an_unpriced_run_stops_at_two_million_tokens(wb, lab):
    lab.script(call(LIST, usage=(700_000, 10)))

    run = wb.run(agent(tools=["list_files"]))

    assert (run.diagnostic.code, run.usage.requests) == ("token-cap", 3)


def test_the_ceiling_is_what_the_budget_has_left(wb, priced):
    job = agent(tools=["list_files"], budget="team")
    priced.script(say("Cheap.", usage=(290, 10)), call(LIST, usage=(390, 10)))

    cheap, dear, refused = wb.run(job), wb.run(job), wb.run(job)

    assert cheap.status == "succeeded"
    assert (dear.diagnostic.code, dear.usage.requests) == ("cost-cap", 2)
    assert (refused.diagnostic.code, refused.usage.requests) == ("budget-spent", 0)


def test_runs_that_each_need_all_of_a_budget_take_turns(wb, priced):
    wb.apply(*(agent(name, budget="team") for name in "abc"))

    wb.drain()

    assert outcomes(wb) == ["succeeded"] * 3


def test_a_budget_in_dollars_needs_a_price(wb, lab):
    with pytest.raises(BadInput, match="price of lab:m is not known"):
        wb.apply(agent(budget={"runs": 5, "cost": 1, "per": "1d"}))


def test_apply_says_the_most_that_a_day_can_cost(wb, priced):
    jobs = {
        "at most $4.00 a day, in 2 runs": agent("a", cron="0 8,20 * * 1"),
        "at most $10.00 a day, in 5 runs": agent("b", budget={"runs": 5, "per": "1d"}),
        "at most $1.00 a day, in 9 runs": agent("c", budget="team"),
        "at most $1.50 a day, in 3 runs": agent(
            "d", every="1d", max_retries=2, limits={"max_total_tokens": 500}
        ),
        "at most 2,000,000 tokens a day, in 1 run; the price of lab:x is not known": agent(
            "e", every="1d", model="lab:x"
        ),
        "nothing, since ollama:x is free": agent("f", model="ollama:x"),
        "no limit, in 1 run a day with no cap": agent(
            "h", every="1d", limits={"default_caps": False}
        ),
        None: message("g"),
    }

    assert [each.cost for each in wb.apply(*jobs.values())] == list(jobs)


def test_four_run_at_once_and_one_changes_a_folder(wb, lab, daemon, workspace, tmp_path):
    (workspace / "inner").mkdir()
    (tmp_path / "other").mkdir()
    lab.script(hold())
    for job in (
        agent("writes", tools=["write_file"]),
        agent("writes-too", tools=["shell"]),
        agent("writes-inside", tools=["edit_file"], workspace="inner"),
        agent("reads", tools=["read_file"]),
        agent("elsewhere", tools=["shell"], workspace=str(tmp_path / "other")),
        agent("talks"),
        agent("fifth"),
    ):
        wb.apply(job)
        daemon.tick()

    daemon.until(lambda: len(lab.requests) == 4)
    running = {run.automation_id for run in wb.history() if run.status == "running"}
    lab.release()

    assert running == {"writes", "reads", "elsewhere", "talks"}
    daemon.until_history(*["succeeded"] * 7)
