"""The console as a phone meets it: through nginx, which ends TLS, at `public_url`."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from tests.fleet.servers import free_port
from tests.support.automations import message, write_toml
from tests.support.commands import PATIENCE, wait_until
from tests.support.receiver import Receiver
from tests.web.serving import sign_in

pytestmark = pytest.mark.fleet

HOST = "watch.example.org"
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{ proxy_pass http://127.0.0.1:{console}; proxy_set_header {header}; }}
  }}
}}
"""
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    f" -subj /CN={HOST} -addext subjectAltName=DNS:{HOST} -keyout key.pem -out cert.pem"
)


@pytest.fixture(autouse=True)
def _every_name_is_loopback(monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: look_up("127.0.0.1", *a, **k))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def phone_behind_nginx(folder, port, console, header):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install nginx first."
    subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(NGINX.format(port=port, console=console, header=header))
    trust = ssl.create_default_context(cafile=folder / "cert.pem")
    with (
        subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx,
        httpx2.Client(verify=trust, timeout=PATIENCE, trust_env=False) as phone,
    ):
        try:
            wait_until(lambda: listens(port))
            yield phone
        finally:
            nginx.kill()


@pytest.mark.parametrize("header", ["Host $host", "X-Forwarded-Proto https"])
def test_a_phone_signs_in_follows_a_messages_link_and_acts(
    processes, cli, configure, workspace, tmp_path, header
):
    port, console = free_port(), free_port()
    public = f"https://{HOST}:{port}"
    with Receiver() as receiver:
        configure(f'public_url = "{public}"\n[channels.ops]\nwebhook = "{receiver.url}"')
        cli("run", write_toml(workspace / "job.toml", message("report", deliver_to="ops")))
    link = receiver.requests[0].json["data"]["url"]
    processes.start("serve --no-scheduler --port", console).wait_to_say("The console is at")

    with phone_behind_nginx(tmp_path, port, console, header) as phone:
        assert phone.get(link).status_code == 401
        sign_in(phone, cli("open --public").out.strip())
        assert [cookie.secure for cookie in phone.cookies.jar] == [True]
        page = phone.get(link).raise_for_status().text
        assert "report" in page

        del phone.headers["x-csrf-token"]
        assert phone.get(link).status_code == 401
        form = {"csrf": re.search(r'name="csrf" value="(\w+)"', page)[1]}
        foreign = phone.post(f"{public}/halt", data=form, headers={"origin": "https://x.example"})
        assert foreign.status_code == 403
        done = phone.post(f"{public}/halt", data=form, headers={"origin": public})
        assert str(done.next_request.url).startswith(public)
        assert "halted" in cli("doctor", code=1).out
