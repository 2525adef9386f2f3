"""TLS with a client certificate, ended by a relay in front of the real server."""

import asyncio
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

pytestmark = pytest.mark.fleet


def certify(folder, name):
    """A certificate that vouches for itself."""
    subprocess.run(
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        f" -subj /CN={name} -addext subjectAltName=DNS:{name}"
        f" -addext basicConstraints=critical,CA:FALSE -keyout {name}.key -out {name}.pem".split(),
        cwd=folder,
        check=True,
        capture_output=True,
    )


@pytest.fixture
def relay(temporal, home):
    certify(home.path, "temporal.test")
    certify(home.path, "client")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(home.path / "temporal.test.pem", home.path / "temporal.test.key")
    context.load_verify_locations(home.path / "client.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def pour(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def join(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(pour(reader, inner_writer), pour(inner_reader, writer))

    async def serve():
        await asyncio.start_server(join, sock=listener, ssl=context)
        await asyncio.to_thread(done.wait)

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=lambda: asyncio.run(serve()))
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        done.set()
        thread.join()


TRUST = 'tls_ca = "temporal.test.pem"\ntls_server_name = "temporal.test"\n'
CERTIFICATE = 'tls_cert = "client.pem"\ntls_key = "client.key"\n'


@pytest.mark.parametrize(
    ("settings", "problems"),
    [
        (TRUST + CERTIFICATE, []),
        (TRUST + CERTIFICATE + 'api_key_env = "TEMPORAL_KEY"', []),
        (TRUST + CERTIFICATE + 'namespace = "absent"', ["temporal-namespace"]),
        (TRUST, ["temporal-unreachable"]),
        (CERTIFICATE, ["temporal-unreachable"]),
    ],
    ids=["mutual", "with a key", "wrong namespace", "no certificate", "untrusted server"],
)
def test_doctor_connects_as_configured(wb, configure, relay, monkeypatch, settings, problems):
    monkeypatch.setenv("TEMPORAL_KEY", "a-key-for-temporal")
    configure(f'[temporal]\naddress = "{relay}"\n{settings}')

    assert [finding.code for finding in wb.doctor().findings if finding.needs_owner] == problems
