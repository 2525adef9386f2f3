"""The child process that serves one GGUF file on loopback, with llama.cpp."""

import signal

from watchbill.agents.local.child import Parent

SLOTS = 2


def main() -> None:
    parent = Parent()
    running = []

    def start() -> str:
        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = parent.request["file"]
        params.api_keys = [parent.request["key"]]
        params.sleep_idle_seconds = parent.request["idle"]
        params.n_parallel = SLOTS
        params.cache_ram_mib = 0
        running.append(xllamacpp.Server(params))
        return str(running[0].listening_address)

    if parent.answer(start):
        signal.pause()


if __name__ == "__main__":
    main()
