"""The only way from a sandbox to the hosts in `sandbox.network`: an HTTP proxy outside it.

A name is resolved once, and the connection goes to an address that was checked. Every connection is
reported before it is made. The proxy does not look inside TLS.
"""

import asyncio
import base64
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import psutil
from httpx2 import URL, InvalidURL

from watchbill.base.network import is_this_machine
from watchbill.config.sandbox import ANY_HOST
from watchbill.sandbox.allowed_hosts import parse_host

MAX_AT_ONCE = 128
MAX_CONNECTIONS = 20_000
PATIENCE_SECONDS = 30

_END = b"\r\n\r\n"
_NOT_FORWARDED = (b"host:", b"connection:", b"proxy-", b"keep-alive:")
_BROKEN = (OSError, EOFError, asyncio.LimitOverrunError)


class Proxy:
    def __init__(self, entries: Sequence[str], report: Callable[[str, int, bool], None]) -> None:
        self.port = 0
        """On the machine's loopback, once it is open."""
        self.own_ports: set[int] = set()
        """Watchbill's own listeners for the sandbox, which a client may ask for through here."""
        self._hosts = [parse_host(entry) for entry in entries if entry != ANY_HOST]
        self._is_open = ANY_HOST in entries
        self._report = report
        self._serving: set[asyncio.Task[None]] = set()
        self._count = 0

    def variables(self) -> dict[str, str]:
        """What sends a command's programs here. Yarn, Gradle and Maven ignore the usual ones."""
        address = f"http://127.0.0.1:{self.port}"
        serves_loopback = any(is_this_machine(host.name) for host in self._hosts)
        usual = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), address)
        usual["NO_PROXY"] = "" if serves_loopback else "127.0.0.1,localhost,::1"
        java = " ".join(
            f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={self.port}"
            for scheme in ("http", "https")
        )
        return {
            **usual,
            **{name.lower(): value for name, value in usual.items()},
            "NODE_USE_ENV_PROXY": "1",
            "YARN_HTTPS_PROXY": address,
            "GRADLE_OPTS": java,
            "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true",
        }

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        try:
            yield
        finally:
            server.close()
            for task in self._serving:
                task.cancel()
            await asyncio.gather(*self._serving, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._count += 1
        if len(self._serving) >= MAX_AT_ONCE or self._count > MAX_CONNECTIONS:
            with closing(writer):
                _answer(writer, "429 Too Many Requests", "The sandbox allows no more connections.")
            return
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(*_BROKEN):
            head = await asyncio.wait_for(reader.readuntil(_END), PATIENCE_SECONDS)
            try:
                urls, onward = _understand(head)
            except (ValueError, InvalidURL):
                return _answer(writer, "400 Bad Request", "This is a proxy for HTTP and HTTPS.")
            try:
                connection = await asyncio.wait_for(self._connect(urls), PATIENCE_SECONDS)
            except _BROKEN as error:
                return _answer(writer, "502 Bad Gateway", f"{urls[0].host} did not answer: {error}")
            if connection is None:
                return _answer(writer, "403 Forbidden", f"The sandbox refused {urls[0].host}.")
            far_reader, far_writer = connection
            with closing(far_writer):
                if onward:
                    far_writer.write(onward)
                else:
                    writer.write(b"HTTP/1.1 200 Connected" + _END)
                sending = asyncio.create_task(_copy(reader, far_writer))
                try:
                    await _copy(far_reader, writer)
                finally:
                    sending.cancel()

    async def _connect(self, urls: list[URL]) -> tuple[StreamReader, StreamWriter] | None:
        """None if it is not allowed."""
        name = urls[0].raw_host.decode()
        port = urls[0].port or (443 if urls[0].scheme == "https" else 80)
        if name == "127.0.0.1" and port in self.own_ports:
            return await asyncio.open_connection(name, port)
        addresses = await self._admitted(urls, name, port)
        self._report(name[:253], port, bool(addresses))
        if not addresses:
            return None
        if outer := _outer_proxy(name, port):
            return await _through(outer, name, port)
        for address in addresses[:-1]:
            with suppress(OSError):
                return await asyncio.open_connection(address, port)
        return await asyncio.open_connection(addresses[-1], port)

    async def _admitted(self, urls: list[URL], name: str, port: int) -> list[str]:
        """Where the connection may go: nowhere, if any of the name's addresses is forbidden."""
        fitting = [host for host in self._hosts if any(map(host.allows, urls))]
        if any(not host.subdomains for host in fitting):
            return [name]
        if not (fitting or self._is_open):
            return []
        try:
            addresses = await _resolve(name, port)
        except (OSError, UnicodeError):
            if not self._is_open:
                return []
            if _outer_proxy(name, port):  # Behind one, often only it can resolve names.
                return [name]
            raise OSError("its name is not known") from None
        if self._is_open:
            is_allowed = all(map(_is_another_machine, addresses))
        else:
            is_allowed = all(each.is_global for each in addresses)
        return list(map(str, addresses)) if is_allowed else []


def _understand(head: bytes) -> tuple[list[URL], bytes]:
    """What a request may mean, and the head to send on. A tunnel has none, and either scheme."""
    first, *headers = head.removesuffix(_END).split(b"\r\n")
    method, target, version = first.split(b" ")
    if method == b"CONNECT":
        urls = [URL(f"{scheme}://{target.decode()}") for scheme in ("https", "http")]
        onward = []
    else:
        urls = [URL(target.decode())]
        if urls[0].scheme != "http":
            raise ValueError(target)
        kept = [line for line in headers if not line.lower().startswith(_NOT_FORWARDED)]
        first = b" ".join((method, urls[0].raw_path, version))
        onward = [first, b"Host: " + urls[0].netloc, b"Connection: close", *kept, b"", b""]
    if not urls[0].host or not 0 < (urls[0].port or 1) < 2**16:
        raise ValueError(target)
    if method == b"CONNECT" and not target.rpartition(b":")[2].isdigit():
        raise ValueError(target)
    return urls, b"\r\n".join(onward)


async def _resolve(name: str, port: int) -> list[IPv4Address | IPv6Address]:
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    addresses = [ip_address(each[4][0]) for each in found]
    return [getattr(address, "ipv4_mapped", None) or address for address in addresses]


def _is_another_machine(address: IPv4Address | IPv6Address) -> bool:
    """A cloud hands out this machine's credentials at a link-local address."""
    if address.is_loopback or address.is_unspecified or address.is_link_local:
        return False
    own = (each.address for interface in psutil.net_if_addrs().values() for each in interface)
    return str(address) not in own


def _outer_proxy(name: str, port: int) -> str | None:
    return getproxies().get("https") if port == 443 and not proxy_bypass(name) else None


async def _through(proxy: str, name: str, port: int) -> tuple[StreamReader, StreamWriter]:
    """A tunnel through the proxy that Watchbill itself has to use."""
    outer = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    is_tls = outer.scheme == "https"
    reader, writer = await asyncio.open_connection(
        outer.hostname, outer.port or (443 if is_tls else 80), ssl=is_tls or None
    )
    lines = [f"CONNECT {name}:{port} HTTP/1.1", f"Host: {name}:{port}"]
    if outer.username:
        login = f"{unquote(outer.username)}:{unquote(outer.password or '')}"
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
    writer.write("\r\n".join(lines).encode() + _END)
    if (await reader.readuntil(_END)).split()[1:2] != [b"200"]:
        writer.close()
        raise ConnectionError("the proxy in HTTPS_PROXY refused it")
    return reader, writer


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(256 * 1024):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()


def _answer(writer: StreamWriter, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close"
    writer.write(head.encode() + _END + body)
