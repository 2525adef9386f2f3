"""An ordinary job, with no limits set, against a provider that fails one request in five."""

from itertools import count, cycle

import pytest

from tests.support.automations import agent, provider
from tests.support.hosts import HOSTS, account
from tests.support.model_server import busy, call, drop, say, trickle

__all__ = ["account"]

CALLS = 60
USAGE = (1000, 100)


@pytest.mark.parametrize(
    "runner",
    [
        pytest.param("builtin", marks=pytest.mark.slow),
        *(pytest.param(name, marks=pytest.mark.hosts) for name in HOSTS),
    ],
)
def test_sixty_calls_are_each_made_once_and_paid_for_once(
    wb, model, configure, workspace, account, runner
):
    host = HOSTS.get(runner)
    name = host.model if host else "m"
    prices = f'[providers.lab.prices]\n"{name}" = {{ input = 3, output = 15 }}\n'
    configure((host.config(model.url) if host else provider(model)) + prices)
    log = workspace / "log.txt"
    log.write_text("END")
    tool = "mcp__watchbill__edit_file" if host else "edit_file"
    requests = count(1)

    def answer(request):
        done = len(request.tool_results)
        edit = tool, {"path": "log.txt", "old_text": "END", "new_text": f"{done} END"}
        if next(requests) % 5:
            return call(edit, usage=USAGE) if done < CALLS else say("All done.", USAGE)
        return next(faults) or trickle(call(edit, usage=None), 3, "drop")

    faults = cycle([busy(429, {"Retry-After": "2"}), busy(500), drop(), busy(529), None])
    model.script(answer)

    run = wb.run(agent(model=f"lab:{name}", tools=["edit_file"]))

    assert (run.status, run.output, run.attempts) == ("succeeded", "All done.", 1)
    assert log.read_text().split() == [*map(str, range(CALLS)), "END"]
    assert (len(run.tool_calls), run.usage.requests) == (CALLS, 76)
    assert run.usage.cost == pytest.approx(61 * (1000 * 3 + 100 * 15) / 1e6)
    kinds = [line.entry.kind for line in run.journal]
    assert (kinds.count("request"), kinds.count("wait")) == (76, 15)
