"""All of Watchbill that a package imports: the way to the owner's model, and to the run's record.

Packages that are already built depend on this interface. A change that they would notice needs a
new `frozen.ADAPTER_VERSION`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.home import Home
from watchbill.workflows.inputs.reader import Reader
from watchbill.workflows.inputs.snapshot import read_inputs, with_contract_keys
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.programs.packages import Facts, Installation, Installed
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.running.progress import Voice, closing_words

__all__ = ["BadInput", "Package", "Report", "WatchbillError"]


@dataclass(frozen=True)
class Report:
    succeeded: bool
    record: Json
    markdown: str
    closing_words: Sequence[str]


class Package:
    """An installed package, whose every file has been verified."""

    def __init__(self, folder: Path) -> None:
        installed = Installed.read(folder)
        self._workflow = Workflow.load(installed.frozen, installed.build.hash)
        self._reader = Reader(self._workflow)
        self._home = Home.find()
        self._facts = Facts(self._home, installed.build.hash)
        self.folder = folder
        self.home = self._home.path
        self.spec: Json = installed.frozen.spec
        self.takes_files = self._workflow.takes_materials
        with suppress(OSError, BadInput):  # `--help` must work where no home can be made.
            self._facts.note(Installation(at=Clock().now()))

    def describe(self) -> Json:
        installed, verified = self._facts.installed, self._facts.verified
        return {
            "id": self.spec["id"],
            "version": self.spec["version"],
            "draft_ref": self._workflow.hash,
            "build_hash": self._workflow.build,
            "max_agent_calls": self._workflow.max_calls,
            "installed": installed and installed.model_dump(mode="json"),
            "verified": verified and verified.model_dump(mode="json"),
        }

    def read_text(self, path: Path) -> str:
        """A file's text, by the package's own reader."""
        return self._reader.text(path)

    def run_for_owner(
        self,
        *,
        inputs_file: Path | None,
        inputs: Mapping[str, Json],
        files: Sequence[str],
        preset: str,
        model: str | None,
        timeout: str,
        out: Path | None,
        say: Voice,
        resume: str | None = None,
    ) -> Report:
        """`files` and `inputs` take the place of what the inputs file says of the same."""
        from watchbill.app.direct_workflows import run_for_owner
        from watchbill.workflows.running.execution import RunRequest

        workflow = self._workflow
        table = read_inputs(inputs_file) if inputs_file else {}
        table = with_contract_keys(table, workflow.input_contract) | dict(inputs)
        request = RunRequest(
            inputs=table,
            notes=self._reader.notes,
            workspace=inputs_file.absolute().parent if inputs_file else Path.cwd(),
            out=out,
            resume=(resume,) if resume else (),
        )
        outcome = run_for_owner(
            workflow, request, files=files, preset=preset, model=model, timeout=timeout, say=say
        )
        run = outcome.run
        words = list(closing_words(run))
        return Report(run.failure is None, run.model_dump(mode="json"), outcome.markdown, words)

    def call_for_agent(
        self, inputs: Json, *, tool: str, workspace: Path, preset: str, model: str | None
    ) -> tuple[Callable[[], Json], Callable[[], None]]:
        """A function that makes one budgeted run and gives its record, and one that cancels it."""
        from watchbill.app.assembly import assemble
        from watchbill.app.direct_workflows import Caller, run_for_agent
        from watchbill.config.automations import PACKAGE_BUDGET
        from watchbill.instance import Instance
        from watchbill.workflows.results.outputs import for_agent

        caller = Caller(workspace.resolve(), preset, tool, PACKAGE_BUDGET, model)
        cancel = CancelSignal()

        def run() -> Json:
            with closing(assemble(Instance.open(self._home.path))) as assembly:
                engine = assembly.engine
                return for_agent(run_for_agent(engine, self._workflow, inputs, caller, cancel))

        return run, lambda: cancel.set(CancelReason.OWNER)
