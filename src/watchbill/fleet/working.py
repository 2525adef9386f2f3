"""`watchbill worker`: serving one queue from a home that needs no ledger."""

from collections.abc import Callable, Mapping

from pydantic import TypeAdapter, ValidationError

from watchbill.automations.definitions.routines import Routines
from watchbill.automations.executors.executor import Executor
from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.interrupts import stopping_on_signals
from watchbill.base.records import Name
from watchbill.base.secrets import Secrets
from watchbill.config import LiveConfig
from watchbill.fleet.endpoint import Endpoint
from watchbill.instance import load_secrets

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
