"""Every address here is a listener that the test made."""

import asyncio
import select
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.sandbox.scene import PYTHON, connects, python
from tests.support.automations import agent, provider
from tests.support.model_server import call, say
from watchbill import BadInput


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"served")

    def log_message(self, *arguments):
        pass


@contextmanager
def site():
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(PYTHON.parent), prepend=":")


def through_the_proxy(*requests):
    """A command that sends each request to the proxy, and prints the replies."""
    return python(
        "import _socket, os\n"
        "port = int(os.environ['HTTPS_PROXY'].rpartition(':')[2])\n"
        f"for request in {requests!r}:\n"
        "    s = _socket.socket(); s.connect(('127.0.0.1', port)); s.send(request.encode())\n"
        "    print(b''.join(iter(lambda: s.recv(9999), b'')).decode())"
    )


def get(host, path="/"):
    return f"GET http://{host}{path} HTTP/1.1\r\nHost: {host}\r\n\r\n"


def test_only_listed_hosts_are_reached_and_each_connection_is_journalled(
    backend, wb, model, configure, workspace
):
    configure(provider(model))
    with site() as listed, site() as other:
        good, bad = (f"127.0.0.1:{each.server_port}" for each in (listed, other))
        tunnel = f"CONNECT {good} HTTP/1.1\r\n\r\nGET /tunnel HTTP/1.0\r\n\r\n"
        asking = through_the_proxy(get(good, "/plain"), tunnel, get(bad), "nonsense\r\n\r\n")
        around = connects(("127.0.0.1", listed.server_port))
        model.script(call(("shell", {"command": f"{asking}; {around}"})), say("Done."))

        run = wb.run(agent(tools=["shell"], sandbox={"network": [good]}))

    told = run.tool_calls[0].result
    assert (listed.asked, other.asked, told.count("served")) == (["/plain", "/tunnel"], [], 2)
    for said in ("Exit code 1", "400 Bad Request", f"[The sandbox refused a connection to {bad}.]"):
        assert said in told
    assert f'add "{bad}" to sandbox.network' in run.sandbox[0]
    entries = [line.entry for line in run.journal if line.entry.kind == "connection"]
    assert [(f"{each.host}:{each.port}", each.allowed) for each in entries] == [
        (good, True),
        (good, True),
        (bad, False),
    ]


def test_a_wildcard_admits_no_name_that_resolves_to_a_private_address(confined, notes, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    with site() as inner:
        port = inner.server_port
        asking = through_the_proxy(get(f"a.lab.test:{port}", "/a"), get(f"b.test:{port}", "/b"))
        confined(asking, network=[f"*.lab.test:{port}", f"b.test:{port}"])

    assert inner.asked == ["/b"]
    assert notes.connections == [("a.lab.test", port, False), ("b.test", port, True)]


def test_an_open_network_leaves_out_this_machines_services_until_one_is_listed(
    backend, confined, notes
):
    with site() as listed, site() as other:
        port = other.server_port
        names = ("127.0.0.1", "localhost", "0.0.0.0", "[::ffff:127.0.0.1]", "2130706433")
        asking = [get(f"{name}:{port}") for name in names]
        good = f"127.0.0.1:{listed.server_port}"
        confined(connects(("127.0.0.1", port)), through_the_proxy(*asking), network="open")
        confined(through_the_proxy(get(good, "/listed"), asking[0]), network=["*", good])

        assert select.select([other], [], [], 0)[0] == []
    assert (listed.asked, other.asked) == (["/listed"], [])
    assert [allowed for *_, allowed in notes.connections] == [*[False] * 5, True, False]


def test_an_open_network_reaches_other_machines_and_journals_it(
    backend, confined, notes, monkeypatch
):
    connect, resolve = asyncio.open_connection, socket.getaddrinfo
    elsewhere = "192.0.2.1"
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve(elsewhere, *rest))
    with site() as far:
        routes = {(elsewhere, 80): far.server_address}
        monkeypatch.setattr(asyncio, "open_connection", lambda *to: connect(*routes[to]))
        confined(through_the_proxy(get("packages.test", "/one")), network="open")

    assert (far.asked, notes.connections) == (["/one"], [("packages.test", 80, True)])


@pytest.mark.parametrize(
    ("sandbox", "said"),
    [
        ({"network": ["example.com/path"]}, "in sandbox.network is not just a host"),
        ({"network": "all"}, 'Write "open"'),
        ({"read": ["no-such-folder"]}, "does not exist"),
        ({"raed": []}, "read"),
        (False, 'Write "off"'),
    ],
)
def test_a_mistake_in_the_table_is_named(wb, model, configure, workspace, sandbox, said):
    configure(provider(model))
    with pytest.raises(BadInput, match=said):
        wb.apply(agent(tools=["shell"], sandbox=sandbox))
