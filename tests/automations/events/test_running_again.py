"""Nobody sends an accepted event again, so one whose run did not succeed can be given another."""

import pytest

from tests.support.automations import ByHand, Held, agent, outcomes, provider, reasons, routine
from tests.support.model_server import say
from watchbill import BadInput, Refused

LISTENS = {"schedule": None, "on": {"webhook": {"kind": "github", "secret_env": "HOOK"}}}


def test_a_probe_takes_the_event_that_met_the_failure(wb, configure, payloads, send):
    wb.apply(routine(**LISTENS))
    configure('[[rules]]\neffect = "deny"\nactions = ["run"]')
    send("a"), send("b")
    wb.drain()
    assert wb.probe("job").status == "failed"
    configure("# Nothing is denied.")

    assert wb.probe("job").status == "succeeded"
    wb.drain()

    assert payloads == ["a", "b"]


def test_an_event_that_met_a_missing_key_is_continued_with_its_context(
    wb, configure, model, monkeypatch, send
):
    configure(provider(model, key_env="LAB_KEY"))
    wb.apply(agent(context="echo looked-up", **LISTENS))
    lost = send("event-a")
    wb.drain()
    assert f"watchbill run --continue {lost.run_id[:8]}" in reasons(wb)["missing-key"].remedy
    monkeypatch.setenv("LAB_KEY", "sk-a-key-for-the-lab")
    model.script(say("Done."))
    with pytest.raises(BadInput, match="--say"):
        wb.run(continues=lost.run_id, say="More.")

    assert wb.run(continues=lost.run_id).status == "succeeded"

    (request,) = model.requests
    assert ["event-a" in request.prompt, "looked-up" in request.prompt] == [True, True]


def test_the_owner_is_told_of_an_event_that_a_shutdown_cut_off(wb, send):
    work, daemon = Held(wb), ByHand(wb)
    wb.apply(routine(**LISTENS))
    cut_off = send("a")
    daemon.until(lambda: work.calls)
    daemon.coordinator.stop(), daemon.coordinator.stop()
    daemon.until(lambda: outcomes(wb) == ["cancelled shutdown"])
    assert f"watchbill run --continue {cut_off.run_id[:8]}" in wb.inbox()[0].text
    work.release()

    again = wb.run(continues=cut_off.run_id)

    assert (again.status, [each.payload for each in work.calls]) == ("succeeded", ["a", "a"])
    with pytest.raises((BadInput, Refused)):
        wb.run(continues=again.run_id)
