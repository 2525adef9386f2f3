"""What needs neither Temporal nor PostgreSQL."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.automations import ByHand, agent, message, outcomes, provider, routine
from watchbill.base.errors import BadInput
from watchbill.ledger import LedgerUnavailable

TEMPORAL = '[temporal]\naddress = "127.0.0.1:1"\n'
LOCAL_USE = """
import sys
from watchbill import Watchbill

with Watchbill() as wb:
    wb.apply({"id": "a", "message": "Hi.", "schedule": {"every": "1h"}, "budget": "shared"})
    wb.drain()
    wb.doctor()
    wb.halt()
    print(wb.history()[0].status, sorted({"temporalio", "psycopg"} & set(sys.modules)))
"""


@pytest.mark.sqlite
def test_with_neither_service_configured_neither_library_is_imported(configure, workspace):
    printed = subprocess.check_output([sys.executable, "-c", LOCAL_USE], text=True)

    assert printed == "succeeded []\n"


def test_a_presets_queue_is_for_its_agents_and_an_automations_own_wins(
    wb, configure, model, workspace
):
    configure(provider(model, "LAB_KEY") + TEMPORAL + '[presets.default]\nqueue = " GPU "')

    applied = wb.apply(agent("a"), agent("b", queue="Big"), message("c"), message("d", queue="x"))

    assert [each.definition.queue for each in applied] == ["gpu", "big", None, "x"]
    assert applied[0].notes == ()  # The key is the worker's business.


def test_a_queue_needs_temporal(wb, cli, workspace):
    with pytest.raises(BadInput, match=r"Add \[temporal\]"):
        wb.apply(message(queue="gpu"))

    assert cli.json("worker --queue gpu", code=2)["error"]["code"] == "no-temporal"
    assert cli.json("worker --queue", "it's", code=2)["error"]["code"] == "invalid-queue"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('[temporal]\naddress = "http://127.0.0.1:7233"', "no scheme"),
        ('[temporal]\naddress = "127.0.0.1:99999"', "HOST:PORT"),
        (TEMPORAL + 'tls_cert = "a.pem"', "go together"),
        (TEMPORAL + 'tls = false\ntls_ca = "a.pem"', "no effect"),
        (TEMPORAL + 'tls_server_name = "https://temporal.test"', "Give a host name"),
        (TEMPORAL + 'tls_ca = "absent.pem"', "absent.pem"),
        (TEMPORAL + 'tls_ca = "config.toml"', "not a PEM file"),
        (TEMPORAL + 'api_key_env = "NO_SUCH_KEY"', "NO_SUCH_KEY=..."),
    ],
)
def test_a_worker_names_what_is_wrong_with_its_settings(cli, configure, settings, words):
    configure(settings)

    assert words in cli("worker --queue gpu", code=2).err


@pytest.mark.sqlite
@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/a", "postgresql://me:hunter2@[/a"])
def test_a_wrong_database_address_is_refused_and_not_repeated(cli, url):
    printed = cli("move-ledger", url, code=2)

    assert "invalid-database" in printed.err
    assert "hunter2" not in printed.err


def test_the_incident_of_a_queue_is_repeated_daily_and_ends_when_nothing_waits(
    wb, configure, workspace, clock
):
    configure(TEMPORAL + 'api_key_env = "NO_SUCH_KEY"')
    wb.apply(message("a", queue="gpu"), message("b", queue="gpu"))

    def notices():
        wb.drain()
        return [notice.title for notice in wb.inbox()]

    assert notices() == ["queue:gpu: incident open (temporal key)"]
    assert outcomes(wb) == ["queued", "queued"]
    clock.advance("1d")
    assert notices() == ["queue:gpu: incident still open (temporal key)"]
    wb.pause("a")
    wb.delete("b")
    assert notices() == ["queue:gpu: incident resolved (temporal key)"]


def test_work_runs_once_when_the_answer_to_its_commit_is_lost(wb, workspace, monkeypatch):
    calls = []
    wb.routine("work")(calls.append)
    wb.apply(routine())
    daemon, write = ByHand(wb), wb._ledger.write

    @contextmanager
    def commit_and_lose_the_answer():
        with write() as tx:
            yield tx
        raise LedgerUnavailable("ledger-unavailable", "The connection broke.", "")

    with monkeypatch.context() as patch:
        patch.setattr(wb._ledger, "write", commit_and_lose_the_answer)
        with pytest.raises(LedgerUnavailable):
            daemon.tick()
    assert (outcomes(wb), calls) == (["running"], [])

    daemon.until_history("succeeded")
    assert len(calls) == 1
