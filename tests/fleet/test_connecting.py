"""TLS, a client certificate and an API key, checked by a relay in front of the real server."""

import asyncio
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from datetime import timedelta

import pytest

from tests.fleet.servers import free_port

pytestmark = pytest.mark.fleet

# HTTP/2 compresses headers with a fixed code, in which X and Z are the whole bytes FC and FD.
KEY = "XZZXZXXZXZ"
BEARER_KEY = bytes.fromhex("ba51d85b14" + KEY.replace("X", "fc").replace("Z", "fd"))
PREFACE_BYTES = 24
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4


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


def frame(kind, flags, stream, body):
    return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body


def refusal(headers, page=b""):
    """The answer to a connection's first request."""
    block = b"".join(
        bytes([0, len(name), *name.encode(), len(value), *value.encode()])
        for name, value in headers.items()
    )
    head = frame(HEADERS, END_HEADERS | (0 if page else END_STREAM), 1, block)
    return frame(SETTINGS, 0, 0, b"") + head + (frame(DATA, END_STREAM, 1, page) if page else b"")


AS_TEMPORAL = refusal({":status": "200", "content-type": "application/grpc", "grpc-status": "16"})
AS_A_GATEWAY = refusal({":status": "401", "content-type": "text/html"}, b"<h1>Unauthorized</h1>")


async def first_request(reader):
    read = await reader.readexactly(PREFACE_BYTES)
    while True:
        head = await reader.readexactly(9)
        read += head + await reader.readexactly(int.from_bytes(head[:3]))
        if head[3] == HEADERS:
            return read


@pytest.fixture
def relay(request, temporal, home):
    """Its parameter is what it answers to a client without the key."""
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
        opening = await first_request(reader)
        if BEARER_KEY not in opening:
            writer.write(getattr(request, "param", AS_TEMPORAL))
            await reader.read()
            writer.close()
            return
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        inner_writer.write(opening)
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


TRUST = 'tls_ca = "temporal.test.pem"\n'
NAME = 'tls_server_name = "temporal.test"\n'
CERTIFICATE = 'tls_cert = "client.pem"\ntls_key = "client.key"\n'
MUTUAL = TRUST + NAME + CERTIFICATE
WHOLE = MUTUAL + 'api_key_env = "TEMPORAL_KEY"\n'


@pytest.fixture
def diagnose(wb, home, configure):
    home.secrets_file.write_text(f"TEMPORAL_KEY={KEY}\nOLD_KEY={KEY[::-1]}\n")

    def diagnose(address, settings=""):
        configure(f'[temporal]\naddress = "{address}"\n{settings}')
        problems = [each for each in wb.doctor().findings if each.needs_owner]
        return " ".join(f"{each.code}: {each.message}" for each in problems)

    return diagnose


def test_doctor_connects_as_configured_and_says_what_is_wrong(diagnose, relay):
    faults = {
        WHOLE + 'namespace = "absent"': "temporal-namespace",
        MUTUAL: "temporal-denied",
        MUTUAL + 'api_key_env = "OLD_KEY"': "temporal-denied",
        TRUST + CERTIFICATE: "a certificate for another name",
        NAME + CERTIFICATE: "not trusted",
        MUTUAL.replace("client.key", "temporal.test.key"): "certificate or key is not valid",
        TRUST + NAME: "certificate",
        "": "if the server wants TLS",
    }

    assert diagnose(relay, WHOLE) == ""
    for settings, words in faults.items():
        assert words in diagnose(relay, settings), settings


@pytest.mark.parametrize("relay", [AS_TEMPORAL, AS_A_GATEWAY], ids=["grpc", "http"], indirect=True)
def test_a_worker_whose_key_is_refused_does_not_wait(cli, diagnose, relay):
    assert diagnose(relay, MUTUAL + 'api_key_env = "OLD_KEY"').startswith("temporal-denied")

    assert cli.json("worker --queue gpu", code=1)["error"]["code"] == "temporal-denied"


def test_doctor_tells_outages_apart_and_gives_up_on_a_mute_server(diagnose, monkeypatch):
    monkeypatch.setattr("watchbill.fleet.temporal.connection.RPC_TIMEOUT", timedelta(seconds=0.5))

    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "did not answer in time" in diagnose(f"127.0.0.1:{mute.getsockname()[1]}")
    assert "nothing listens there" in diagnose(f"127.0.0.1:{free_port()}")


def test_doctor_names_a_server_that_has_no_tls(diagnose, temporal):
    assert "does not speak TLS" in diagnose(temporal.address, 'api_key_env = "TEMPORAL_KEY"')


@pytest.mark.sqlite
def test_doctor_says_how_temporal_stands_while_postgresql_is_down(cli, configure, temporal):
    down = f'database = "postgresql://me@127.0.0.1:{free_port()}/a"\n'
    settings = f'{down}[temporal]\naddress = "{temporal.address}"\n'

    configure(settings)
    error = cli.json("doctor", code=1)["error"]
    assert error["code"] == "ledger-unavailable"
    assert error["remedy"].endswith("Temporal answers.")

    configure(settings + '[presets.big]\nqueue = "unserved"')
    assert "The queue unserved has no worker." in cli("doctor", code=1).err
