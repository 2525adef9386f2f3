"""The sandbox in words, for the owner: what a job can reach, and how this machine stands."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from watchbill.base.failures import Failed
from watchbill.base.findings import Finding
from watchbill.config.sandbox import ANY_HOST, OFF, SandboxChoice


def in_words(choice: SandboxChoice) -> str:
    if choice == OFF:
        return "OFF: its commands can reach all that your account can"
    parts = [f"changes {', '.join(['the workspace', *choice.write])}"]
    if choice.read:
        parts.append(f"reads {', '.join(choice.read)}")
    hosts = ["any other machine" if host == ANY_HOST else host for host in choice.hosts]
    parts.append(f"connects to {', '.join(hosts)}" if hosts else "no network")
    return "; ".join(parts)


def of_this_machine(in_place: bool) -> list[Finding]:
    """Runs the self-test. It finds nothing where the sandbox is all that the manual describes."""
    from watchbill.sandbox import selection

    try:
        with ThreadPoolExecutor(1) as thread:  # The caller may have a running loop.
            backend = thread.submit(asyncio.run, selection.proven(in_place=in_place)).result()
    except Failed as error:
        failure = error.failure
        return [Finding(code=failure.code, message=failure.message, remedy=failure.remedy)]
    if not (differences := backend.differences(in_place)):
        return []
    message = f"The sandbox here is {backend.NAME.title()}. {' '.join(differences)}"
    remedy = "Bubblewrap, on Linux with user namespaces, has none of these limits."
    return [Finding(code="sandbox-differs", message=message, remedy=remedy, needs_owner=False)]


def notes(in_place: bool = False) -> list[str]:
    return [f"{each.message} {each.remedy}" for each in of_this_machine(in_place)]


def problems() -> list[str]:
    """Only what would stop a job."""
    found = (each for each in of_this_machine(in_place=False) if each.needs_owner)
    return [f"{each.message} {each.remedy}" for each in found]
