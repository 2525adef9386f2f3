"""`watchbill worker`: serving one queue from a home that needs no ledger."""

from collections.abc import Callable, Mapping

from pydantic import TypeAdapter, ValidationError

from watchbill.automations.executor import Executor
from watchbill.automations.routines import Routines
from watchbill.config import LiveConfig
from watchbill.errors import BadInput
from watchbill.fleet.endpoint import Endpoint
from watchbill.home import Home
from watchbill.interrupts import stopping_on_signals
from watchbill.records import Name
from watchbill.secrets import Secrets
from watchbill.station import load_secrets

MakeExecutors = Callable[[Home, Callable[[], Secrets], Routines], Mapping[str, Executor]]


def work(home: Home, queue: str, concurrency: int, make_executors: MakeExecutors) -> None:
    """Perform attempts until Ctrl-C or SIGTERM."""
    queue = _queue_name(queue)
    config = LiveConfig(home)
    endpoint = Endpoint.read(config.latest(), home)
    from watchbill.fleet.temporal.worker import Worker

    executors = make_executors(home, lambda: load_secrets(home, config), Routines())
    worker = Worker(endpoint, queue, executors, config.latest().scheduler)
    with stopping_on_signals(worker.stop, pass_on=False):
        worker.serve(concurrency)


def _queue_name(typed: str) -> str:
    try:
        return TypeAdapter(Name).validate_python(typed).lower()
    except ValidationError:
        remedy = "Use 1 to 64 letters, digits, '_', '-' or '.', as in the automation's queue."
        raise BadInput("invalid-queue", f"{typed[:100]!r} cannot name a queue.", remedy) from None
