"""Connecting to Temporal, and asking it about itself. Its errors become `Blocked` here."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

from temporalio.api.enums.v1 import WorkerStatus
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, ListWorkersRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from watchbill.automations.remote import Blocked, Service
from watchbill.fleet.endpoint import NO_WORKER, UNREACHABLE, Endpoint

RPC_TIMEOUT = timedelta(seconds=5)

_ANNOUNCE_EVERY = timedelta(seconds=2)
_SILENT_FOR = timedelta(seconds=20)
"""After which a worker counts as gone. It allows for clocks that differ by some seconds."""

_USUAL_PAYLOAD_LIMIT = 2 * 1024 * 1024
_DENIED = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


async def connect(endpoint: Endpoint) -> Client:
    settings = endpoint.settings
    tls = TLSConfig(
        server_root_ca_cert=endpoint.ca,
        client_cert=endpoint.cert,
        client_private_key=endpoint.key,
        domain=settings.tls_server_name,
    )
    try:
        return await Client.connect(
            settings.address,
            namespace=settings.namespace,
            api_key=endpoint.api_key,
            tls=tls if settings.uses_tls else False,
            connect_timeout=RPC_TIMEOUT,
            runtime=_runtime(),
        )
    except (RuntimeError, ValueError) as error:  # The library has no finer types for this.
        raise _unreachable(f"{settings.address}: {error}") from error


async def describe(client: Client) -> Service:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    with blocking_on_errors():
        try:
            found = await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            message = f"Temporal has no namespace {client.namespace!r}."
            remedy = "Create it, or mend namespace under [temporal] in config.toml."
            raise Blocked("temporal-namespace", message, remedy) from error
    info = found.namespace_info
    if not (info.capabilities.standalone_activities and info.capabilities.worker_heartbeats):
        raise Blocked(
            "temporal-unsuitable",
            f"The namespace {client.namespace!r} lacks standalone activities or worker heartbeats.",
            "Use Temporal Server 1.31 or later, with both enabled.",
        )
    return Service(
        id=info.id,
        remembers=found.config.workflow_execution_retention_ttl.ToTimedelta(),
        max_payload_bytes=info.limits.blob_size_limit_error or _USUAL_PAYLOAD_LIMIT,
    )


async def require_worker(client: Client, queue: str) -> None:
    """Go by workers' heartbeats. Its list of pollers keeps the dead, and drops the busy."""
    request = ListWorkersRequest(namespace=client.namespace, query=f"TaskQueue = '{queue}'")
    recently = datetime.now(UTC) - _SILENT_FOR
    while True:
        with blocking_on_errors():
            page = await client.workflow_service.list_workers(request, timeout=RPC_TIMEOUT)
        for heartbeat in (worker.worker_heartbeat for worker in page.workers_info):
            is_running = heartbeat.status == WorkerStatus.WORKER_STATUS_RUNNING
            if is_running and heartbeat.heartbeat_time.ToDatetime(UTC) > recently:
                return
        if not page.next_page_token:
            remedy = f"Start one: watchbill worker --queue {queue}"
            raise Blocked(NO_WORKER, f"The queue {queue} has no worker.", remedy)
        request.next_page_token = page.next_page_token


@contextmanager
def blocking_on_errors() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status in _DENIED:
            remedy = "Check api_key_env and the certificate under [temporal] in config.toml."
            raise Blocked("temporal-denied", "Temporal refused the credentials.", remedy) from error
        raise _unreachable(error.message) from error


def _unreachable(cause: str) -> Blocked:
    remedy = "Start Temporal, or mend its address and TLS under [temporal] in config.toml."
    return Blocked(UNREACHABLE, f"Temporal cannot be reached ({cause[:300]}).", remedy)


@cache
def _runtime() -> Runtime:
    """Its own log is off: it repeats each failed poll at length, and we say what matters once."""
    telemetry = TelemetryConfig(logging=None)
    return Runtime(telemetry=telemetry, worker_heartbeat_interval=_ANNOUNCE_EVERY)
