from zoneinfo import ZoneInfo

import pytest

from tests.support.automations import message
from tests.support.clock import at
from watchbill import Refused
from watchbill.config.policy import Budget
from watchbill.policy import budgets
from watchbill.policy.budgets import Amount, Charge, Use
from watchbill.policy.windows import window_at

NOON = at("2027-03-01T12:00Z")
DAY = window_at(NOON, "1d", ZoneInfo("UTC"))


def charge(key, tokens=0, window=DAY, **limits):
    budget = Budget.model_validate({"runs": 2, "per": "1d"} | limits)
    return Charge(key, "team", budget, window, NOON, Amount(1, tokens))


def test_a_replay_says_so_and_other_terms_are_refused(ledger):
    with ledger.write() as tx:
        answers = budgets.reserve(tx, [charge(key) for key in "aabc"])
        assert answers == ["reserved", "replayed", "reserved", "spent"]
        with pytest.raises(Refused, match="other terms"):
            budgets.reserve(tx, [charge("a", tokens=5)])


def test_settling_happens_once_and_unknown_usage_keeps_the_reservation(ledger):
    with ledger.write() as tx:
        budgets.reserve(tx, [charge(key, tokens=100, runs=9) for key in "abc"])
        budgets.finalise(tx, {"a": Use(tokens=7), "b": Use()})
        budgets.release(tx, ["c", "a"])
        budgets.finalise(tx, {"c": Use(tokens=50)})

        assert budgets.spent(tx, "team", DAY) == Amount(runs=2, tokens=107)


def test_changing_the_period_forgets_nothing_that_was_spent(ledger):
    week = window_at(NOON, "7d", ZoneInfo("UTC"))
    with ledger.write() as tx:
        budgets.reserve(tx, [charge("a")])
        assert budgets.reserve(tx, [charge("b", window=week)]) == ["reserved"]
        assert budgets.reserve(tx, [charge("c")]) == ["spent"]


@pytest.mark.parametrize(
    ("moment", "per", "start", "end"),
    [
        ("2027-03-28T12:00+02:00", "1d", "2027-03-28T00:00+01:00", "2027-03-29T00:00+02:00"),
        ("2027-10-31T23:30+01:00", "1d", "2027-10-31T00:00+02:00", "2027-11-01T00:00+01:00"),
        ("2027-03-07T23:59+01:00", "1w", "2027-03-01T00:00+01:00", "2027-03-08T00:00+01:00"),
        ("2028-02-29T10:00+01:00", "month", "2028-02-01T00:00+01:00", "2028-03-01T00:00+01:00"),
        ("2027-12-31T23:30+01:00", "month", "2027-12-01T00:00+01:00", "2028-01-01T00:00+01:00"),
        ("2027-03-01T10:20+01:00", "1h", "2027-03-01T10:00+01:00", "2027-03-01T11:00+01:00"),
    ],
)
def test_windows_follow_the_calendar_of_their_zone(moment, per, start, end):
    window = window_at(at(moment), Budget(runs=1, per=per).per, ZoneInfo("Europe/Berlin"))

    assert (window.start, window.end) == (at(start), at(end))


@pytest.mark.parametrize(("scope", "admitted"), [("global", 1), ("workspace", 2), ("subject", 3)])
def test_a_budgets_scope_says_who_shares_it(wb, configure, tmp_path, workspace, scope, admitted):
    configure(f'[budgets.team]\nruns = 1\nper = "1d"\nscope = "{scope}"')
    places = {"a": workspace, "b": workspace, "c": tmp_path}

    runs = [wb.run(message(id, workspace=str(at), budget="team")) for id, at in places.items()]

    assert sum(run.status == "succeeded" for run in runs) == admitted
