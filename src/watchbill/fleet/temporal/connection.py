"""Connecting to Temporal, and asking it about itself. Its errors become `Blocked` here."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

from temporalio.api.enums.v1 import WorkerStatus
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, ListWorkersRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from watchbill.automations.executors.remote import Blocked, Service
from watchbill.fleet.endpoint import BAD_TLS, NO_WORKER, UNREACHABLE, Endpoint

RPC_TIMEOUT = timedelta(seconds=5)

_ANNOUNCE_EVERY = timedelta(seconds=2)
_SILENT_FOR = timedelta(seconds=20)
"""After which a worker counts as gone. It allows for clocks that differ by some seconds."""

_USUAL_PAYLOAD_LIMIT = 2 * 1024 * 1024
_DENIED = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_DENIED_IN_DUMP = "code: (Unauthenticated|PermissionDenied)|response with status: 40[13]"
"""A gateway may refuse with a web page, which the library takes for a fault of the protocol."""

_TLS_FAULTS = {
    "NotValidForName": ("has a certificate for another name", "Set tls_server_name"),
    "InvalidCertificate": ("has a certificate that is out of date or not trusted", "Check tls_ca"),
    "InvalidContentType": ("does not speak TLS", "Check the address, or set tls = false"),
    r"AlertReceived\((\w*Certificate|UnknownCA)": ("wants another certificate", "Check tls_cert"),
    "(?i)PrivateKey|CertificateParse|InconsistentKeys": (
        "was not tried, since the client's certificate or key is not valid",
        "Check tls_cert and tls_key",
    ),
}
_OUTAGES = {
    "ConnectionRefused": "nothing listens there",
    "dns error": "the name is not known",
    "(?i)timed? ?out|deadline|elapsed": "it did not answer in time",
}
_HUNG_UP = "the connection failed, as it also does if the server wants TLS or a client certificate"


async def connect(endpoint: Endpoint) -> Client:
    settings = endpoint.settings
    tls = TLSConfig(
        server_root_ca_cert=endpoint.ca,
        client_cert=endpoint.cert,
        client_private_key=endpoint.key,
        domain=settings.tls_server_name,
    )
    try:
        # The library's own limit is for TCP alone. It gives a server that says nothing 30 s.
        async with asyncio.timeout(2 * RPC_TIMEOUT.total_seconds()):
            return await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=endpoint.api_key,
                tls=tls if settings.uses_tls else False,
                connect_timeout=RPC_TIMEOUT,
                runtime=_runtime(),
            )
    except TimeoutError:
        raise _why_not_connected(settings.address, "timed out") from None
    except (RuntimeError, ValueError) as error:  # The library has no finer types for this.
        raise _why_not_connected(settings.address, str(error)) from error


async def describe(client: Client) -> Service:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    with blocking_on_errors():
        try:
            found = await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            message = f"Temporal has no namespace {client.namespace!r}."
            remedy = "Create it, or fix namespace under [temporal] in config.toml."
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


async def has_worker(client: Client, queue: str) -> bool:
    """Go by workers' heartbeats. Its list of pollers keeps the dead, and drops the busy."""
    request = ListWorkersRequest(namespace=client.namespace, query=f"TaskQueue = '{queue}'")
    recently = datetime.now(UTC) - _SILENT_FOR
    while True:
        with blocking_on_errors():
            page = await client.workflow_service.list_workers(request, timeout=RPC_TIMEOUT)
        for heartbeat in (worker.worker_heartbeat for worker in page.workers_info):
            is_running = heartbeat.status == WorkerStatus.WORKER_STATUS_RUNNING
            if is_running and heartbeat.heartbeat_time.ToDatetime(UTC) > recently:
                return True
        if not page.next_page_token:
            return False
        request.next_page_token = page.next_page_token


def no_worker(queue: str) -> Blocked:
    remedy = f"Start a worker with `watchbill worker --queue {queue}`."
    return Blocked(NO_WORKER, f"The queue {queue} has no worker.", remedy)


@contextmanager
def blocking_on_errors() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status in _DENIED:
            raise _denied() from error
        raise _unreachable(f"Temporal does not serve requests ({error.message[:200]}).") from error


def _why_not_connected(address: str, dump: str) -> Blocked:
    """The library gives a dump of Rust values, with the server's headers, so none is passed on."""
    if re.search(_DENIED_IN_DUMP, dump):
        return _denied()
    for sign, (problem, remedy) in _TLS_FAULTS.items():
        if re.search(sign, dump):
            message = f"Temporal at {address} {problem}."
            return Blocked(BAD_TLS, message, f"{remedy} under [temporal] in config.toml.")
    cause = next((words for sign, words in _OUTAGES.items() if re.search(sign, dump)), _HUNG_UP)
    return _unreachable(f"Temporal cannot be reached at {address}: {cause}.")


def _denied() -> Blocked:
    remedy = "Check api_key_env and the certificate under [temporal] in config.toml."
    return Blocked("temporal-denied", "Temporal refused the credentials.", remedy)


def _unreachable(message: str) -> Blocked:
    remedy = "Start Temporal, or fix its address and TLS under [temporal] in config.toml."
    return Blocked(UNREACHABLE, message, remedy)


@cache
def _runtime() -> Runtime:
    """Its own log is off: it repeats each failed poll at length, and we say what matters once."""
    telemetry = TelemetryConfig(logging=None)
    return Runtime(telemetry=telemetry, worker_heartbeat_interval=_ANNOUNCE_EVERY)
