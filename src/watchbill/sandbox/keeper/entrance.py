"""Runs first in a network namespace, and opens the ports that lead out of it.

    python -I -S entrance.py PORT,PORT PROGRAM [ARGUMENT...]

It listens on each, hands the listeners to the keeper, and becomes the program.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

HANDOVER_FD = 9


def main(ports: str, argv: list[str]) -> None:
    handover = _socket.socket(fileno=HANDOVER_FD)
    for port in ports.split(","):
        listener = _socket.socket()
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(128)
        descriptor = listener.fileno().to_bytes(4, sys.byteorder)
        handover.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    handover.close()
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    posix.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *argv])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
