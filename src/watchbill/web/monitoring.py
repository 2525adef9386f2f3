"""`/healthz` and `/metrics`. Neither holds a name, a prompt, an output or a path."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import JSONResponse, Response

from watchbill.app import health
from watchbill.app.health import Health
from watchbill.automations.runs import activity
from watchbill.automations.runs.activity import Activity
from watchbill.ledger import LedgerUnavailable, duty
from watchbill.policy import halt
from watchbill.web.parts import Parts

router = APIRouter()


@router.api_route("/healthz", methods=["GET", "HEAD"])
def healthz(parts: Parts) -> Response:
    """503 when the ledger cannot be read, or the holder of duty has stopped ticking."""
    try:
        with parts.instance.ledger.read() as tx:
            held = duty.current(tx)
    except LedgerUnavailable:
        return JSONResponse({"status": "unavailable"}, 503)
    stale = held.holder is not None and not held.is_alive(tx.now)
    return JSONResponse({"status": "stale" if stale else "ok"}, 503 if stale else 200)


@router.get("/metrics")
def metrics(parts: Parts) -> Response:
    with parts.instance.ledger.read() as tx:
        reading = _Reading(health.report(tx), activity.since(tx, None), bool(halt.current(tx)))
    return Response(generate_latest(reading), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass
class _Reading(Collector):
    """From the ledger, so that the numbers outlive a restart and cover every process."""

    report: Health
    totals: Activity
    halted: bool

    def collect(self) -> Iterable[Metric]:
        report, scheduler, totals = self.report, self.report.scheduler, self.totals
        gauges = {
            "ready": (report.ready, "1 when nothing needs the owner"),
            "halted": (self.halted, "1 during a halt"),
            "daemon_alive": (scheduler.daemon_alive, "1 while a daemon is scheduling"),
            "last_tick_timestamp_seconds": (_seconds(scheduler.last_tick_at), "Its last tick"),
            "next_due_timestamp_seconds": (_seconds(scheduler.next_due_at), "The next slot"),
            "runs_queued": (scheduler.queued, "Runs that wait to start"),
            "runs_active": (scheduler.active, "Runs under way"),
            "open_circuits": (scheduler.open_circuits, "Automations that a failure has stopped"),
            "open_incidents": (scheduler.open_incidents, "Incidents that are not resolved"),
            "pending_proposals": (report.pending_proposals, "Proposals that wait for the owner"),
        }
        for name, (value, meaning) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"watchbill_{name}", meaning, value=value)

        unsent = GaugeMetricFamily("watchbill_deliveries", "Messages not sent", labels=["state"])
        for state in ("waiting", "blocked", "dead", "unknown"):
            unsent.add_metric([state], getattr(report.deliveries, state))
        runs = CounterMetricFamily("watchbill_runs", "Runs that have ended", labels=["status"])
        for status, number in totals.results.items():
            runs.add_metric([status], number)
        yield from (unsent, runs)
        yield CounterMetricFamily("watchbill_tokens", "Tokens reported", value=totals.tokens)
        yield CounterMetricFamily("watchbill_cost_dollars", "Known cost", value=totals.cost)
        yield CounterMetricFamily("watchbill_unpriced_runs", "Cost unknown", value=totals.unpriced)


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
