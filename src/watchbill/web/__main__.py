"""The console's process, which `app.console` starts with a home and a listening socket."""

import logging
import os
import socket
import sys
import threading
from contextlib import closing

import uvicorn

from watchbill.app.assembly import assemble
from watchbill.app.checkups import Checkups
from watchbill.base.errors import WatchbillError
from watchbill.base.unattended import require_owner
from watchbill.instance import Instance
from watchbill.web.site import build

_MOST_CONNECTIONS = 256
_SHUTDOWN_SECONDS = 3


def main(home: str, descriptor: str) -> None:
    require_owner("serve the console")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    with closing(assemble(Instance.open(home, forgiving=True))) as assembly:
        checkups = Checkups(assembly)
        threading.Thread(target=checkups.repeat, daemon=True).start()
        settings = uvicorn.Config(
            build(assembly, checkups),
            log_config=None,
            log_level="error",
            access_log=False,  # A sign-in link is a secret.
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(settings)
        threading.Thread(target=_stop_with_the_daemon, args=[server], daemon=True).start()
        server.run([socket.socket(fileno=int(descriptor))])


def _stop_with_the_daemon(server: uvicorn.Server) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.should_exit = True


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except WatchbillError as error:
        sys.exit(f"The web console cannot start. {error}")
