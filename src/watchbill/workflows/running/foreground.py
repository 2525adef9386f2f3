"""Running one workflow in this process, with a runner of its own, for whoever is waiting."""

import asyncio
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from watchbill.agents.resolve import resolve_agent
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Agent
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.base.unattended import require_owner
from watchbill.config import load_config
from watchbill.workflows.inputs.files import Reader
from watchbill.workflows.inputs.snapshot import load_inputs, with_files_read
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results import outputs
from watchbill.workflows.results.records import Outcome
from watchbill.workflows.running.calls import ModelAccess
from watchbill.workflows.running.execution import RunRequest
from watchbill.workflows.running.progress import Listener, Voice, narrator
from watchbill.workflows.running.service import Workflows


def run_for_owner(
    home: Home,
    workflow: Workflow,
    request: RunRequest,
    *,
    files: Sequence[str] = (),
    preset: str,
    model: str | None,
    say: Voice,
) -> Outcome:
    """Run with no budget, until the end or a signal. Bad input raises, and leaves no record.

    `files` are materials that the owner typed, so they may be outside the workspace.
    """
    require_owner("run a workflow with no budget")
    secrets = known_secrets(home)
    agent = resolve_agent(load_config(home), preset=preset, model=model)
    reader = Reader(workflow, say)
    table = request.inputs | ({"materials": reader.materials(files, Path())} if files else {})
    inputs = with_files_read(reader, table, request.workspace, home)
    request = request.model_copy(update={"inputs": inputs})  # So that no file is read twice.
    snapshot = load_inputs(workflow, inputs, request.workspace, secrets, home)
    if request.out is not None:
        materials = snapshot["materials"] if workflow.takes_materials else []
        sources = [request.workspace / each["sourceRef"] for each in materials]
        _check_out(request.out, workflow, sources)
    home.create()
    say(f"Using {agent.model}.")

    async def until_signalled() -> Outcome:
        cancel = CancelSignal()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, cancel.set, CancelReason.OWNER)
        loop.add_signal_handler(signal.SIGTERM, cancel.set, CancelReason.SHUTDOWN)
        return await run_once(
            home, workflow, request, agent, secrets, cancel, listener=narrator(say)
        )

    return asyncio.run(until_signalled())


async def run_once(
    home: Home,
    workflow: Workflow,
    request: RunRequest,
    agent: Agent,
    secrets: Secrets,
    cancel: CancelSignal,
    *,
    listener: Listener | None = None,
    max_total_tokens: int | None = None,
    max_cost: float | None = None,
) -> Outcome:
    runners = Runners(home)
    access = ModelAccess(agent, runners.get(agent), secrets, max_total_tokens, max_cost)
    return await Workflows(home).run(
        request, access, cancel, workflow=workflow, listener=listener, clean_up=runners.close
    )


def known_secrets(home: Home) -> Secrets:
    """As `Instance.secrets` gives them, with no ledger opened."""
    secrets = Secrets.load(home)
    for name in load_config(home).secret_names():
        secrets.get(name)
    return secrets


def _check_out(out: Path, workflow: Workflow, sources: Iterable[Path]) -> None:
    """Find out before any call is paid for."""
    written = {(out / name).resolve() for name in outputs.names(is_brief=workflow.is_brief)}
    remedy = "Give --out another folder."
    try:
        if lost := [source for source in sources if source.resolve() in written]:
            message = f"The report would overwrite {lost[0]}, which is one of its materials."
            raise BadInput("unusable-folder", message, remedy)
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except (OSError, ValueError) as error:
        raise BadInput("unusable-folder", f"Cannot write to {out}: {error}.", remedy) from error
