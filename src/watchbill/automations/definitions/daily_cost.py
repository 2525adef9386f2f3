"""The most that a definition's schedule can cost in one day."""

import math
from datetime import timedelta

from watchbill.agents.providers.prices import cost_of
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.funding import funding_for
from watchbill.base.durations import parse_duration
from watchbill.config import Config
from watchbill.config.policy import MONTH, Budget
from watchbill.schedule.cron import load_cron

_DAY = timedelta(days=1)


def in_words(definition: Definition, config: Config) -> str | None:
    """None for work that needs no model."""
    if definition.agent is None:
        return None
    model, limits = definition.agent.model, definition.limits
    dearest = [cost_of(model, input_tokens=n, output_tokens=1 - n) for n in (0, 1)]
    if dearest == [0, 0]:
        return f"nothing, since {model} is free"
    attempts: float = slots_in_a_day(definition) * (1 + definition.max_retries)
    tokens, cost = limits.most_tokens or math.inf, limits.most_cost or math.inf
    all_tokens = all_cost = math.inf
    if funding := funding_for(definition, config):
        budget, windows = funding.budget, _windows_in_a_day(funding.budget)
        attempts = min(attempts, budget.runs * windows)
        all_tokens = math.inf if budget.tokens is None else budget.tokens * windows
        all_cost = math.inf if budget.cost is None else budget.cost * windows
    if attempts == math.inf:
        return "no limit, since it has no budget and no schedule"
    tokens = min(all_tokens, attempts and attempts * tokens)
    runs = f"in {attempts:,.0f} run{'' if attempts == 1 else 's'}"
    cost = min(all_cost, attempts and attempts * cost)
    if min(tokens, math.inf if None in dearest else cost) == math.inf:
        return f"no limit, {runs} a day with no cap"
    if None in dearest:
        return f"at most {tokens:,.0f} tokens a day, {runs}; the price of {model} is not known"
    cost = min(cost, tokens * max(filter(None, dearest)))
    return f"at most ${math.ceil(round(cost * 100, 6)) / 100:,.2f} a day, {runs}"


def slots_in_a_day(definition: Definition) -> float:
    schedule = definition.schedule
    if schedule is None or definition.on:
        return math.inf
    if schedule.cron:
        return len(load_cron(schedule.cron, schedule.hours).times_of_day)
    return math.ceil(_DAY / schedule.every) if schedule.every else 1


def _windows_in_a_day(budget: Budget) -> int:
    return 1 if budget.per == MONTH else math.ceil(_DAY / parse_duration(budget.per))
