"""What an agent may do about automations: read its own scope, preview, and propose.

The scope is fixed when these are set up, and everything else that carries authority comes from
`[proposals]` in the configuration. No argument here can choose any of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation, Scope
from watchbill.automations.definitions.definition import RoutineWork
from watchbill.automations.definitions.form import AutomationForm
from watchbill.automations.definitions.resolve import Draft
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.operations import changes, proposed
from watchbill.automations.runs import history
from watchbill.automations.runs.history import FullRun, Run
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import AutomationState, Mode, Trigger
from watchbill.automations.views import summaries
from watchbill.automations.views.summaries import Summary
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput, Refused
from watchbill.base.userfiles import Source
from watchbill.config.policy import Action, Initiator, ResourceKind, SubjectKind
from watchbill.delivery import approvals
from watchbill.ledger import Tx
from watchbill.policy import audit, halt, proposals
from watchbill.policy.proposals import Proposal
from watchbill.policy.rules import Permission, Request, Subject, decide_granted

MAX_ROWS = 100


@dataclass(frozen=True)
class AgentOperations:
    engine: Engine
    scope: Scope

    def propose(
        self,
        *,
        automation_id: str,
        name: str | None,
        prompt: str | None,
        message: str | None,
        schedule: Mapping[str, Any],
        tools: Sequence[str],
    ) -> Proposal:
        self._authorise(Action.PROPOSE, automation_id)
        terms = self.engine.instance.config.load().proposals
        if forbidden := sorted(set(tools) - set(terms.tools)):
            offered = f"Ask only for: {', '.join(terms.tools)}." if terms.tools else "Ask for none."
            raise Refused(
                "tool-not-offered",
                f"These tools may not be asked for: {', '.join(forbidden)}.",
                f"{offered} The owner can offer more with tools under [proposals] in config.toml.",
            )
        agent_terms = {"model", "fetch_hosts", "pass_env"} if prompt is not None else set()
        shared_terms = {"limits", "misfire", "replay_limit", "overlap", "budget", "deliver_to"}
        written = {
            "id": automation_id,
            "name": name,
            "prompt": prompt,
            "message": message,
            "schedule": dict(schedule),
            "tools": tools,
            **vars(self.scope),
            **{key: value for key, value in terms if key in agent_terms | shared_terms},
        }
        source = Source("the proposal")
        draft = Draft(
            source.validate(AutomationForm, written), source, self.engine.instance.home.path
        )
        (sealed,) = self.engine.resolve(draft)
        with self.engine.write() as ctx:
            change = proposed.definition_change(ctx, sealed, str(self._subject))
            return approvals.ask(ctx.tx, ctx.config, change)

    def propose_state(self, automation_id: str, verb: str, expected_version: int) -> Proposal:
        self._authorise(Action.PROPOSE, automation_id)
        with self.engine.write() as ctx:
            automation = self._own(ctx.tx, automation_id)
            changes.require_version(automation.id, automation.version, expected_version)
            change = proposed.state_change(ctx, automation, verb, str(self._subject))
            return approvals.ask(ctx.tx, ctx.config, change)

    def automations(self) -> list[Summary]:
        self._authorise(Action.READ, "*")
        with self.engine.instance.ledger.read() as tx:
            found = applied.present(tx, scope=self.scope, limit=MAX_ROWS)
        return [summaries.summarise(automation, times=1) for automation in found]

    def pending(self) -> list[Proposal]:
        self._authorise(Action.READ, "*")
        with self.engine.instance.ledger.read() as tx:
            waiting = proposals.pending(tx)
        return [
            proposal
            for proposal in waiting
            if (change := proposal.change)
            and change.kind == proposed.KIND
            and Scope(change.workspace, change.preset) == self.scope
        ]

    def preview(self, automation_id: str, key: str) -> FullRun:
        self._authorise(Action.PREVIEW, automation_id)

        def submit(ctx: WriteContext, requester: str) -> str:
            automation = self._own(ctx.tx, automation_id)
            definition = automation.readable_definition()
            if isinstance(definition.work, RoutineWork) or automation.system_owner:
                message = f"Only the owner can preview {automation.id!r}."
                raise Refused(
                    "no-preview", message, "Ask the owner to run `watchbill run --preview`."
                )
            return requests.submit(
                ctx,
                definition,
                automation.digest,
                trigger=Trigger.AGENT,
                mode=Mode.PREVIEW,
                requester=requester,
                key=key,
            )

        return Coordinator(self.engine).run_in_foreground(automation_id, submit)

    def history(self, automation_id: str | None, limit: int) -> list[Run]:
        self._authorise(Action.READ, automation_id or "*")
        with self.engine.instance.ledger.read() as tx:
            found = history.ended(tx, limit, automation_id=automation_id, scope=self.scope)
        return [run for run in found if self._may_read(run.automation_id)]

    def result(self, run_id: str, automation_id: str | None) -> FullRun:
        with self.engine.instance.ledger.read() as tx:
            own = history.ended(tx, 1, automation_id=automation_id, scope=self.scope, run_id=run_id)
            run = history.full(tx, run_id) if own else None
        if run is None:
            raise BadInput(
                "not-found", "There is no such run.", "List the runs, and copy an id whole."
            )
        self._authorise(Action.READ, run.automation_id)
        return run

    @property
    def _subject(self) -> Subject:
        return Subject(SubjectKind.AGENT, self.scope.preset, self.scope.workspace)

    def _request(self, action: Action, automation_id: str) -> Request:
        permission = Permission(action, ResourceKind.AUTOMATION, automation_id.strip())
        return Request(self._subject, permission, Initiator.FOREGROUND)

    def _authorise(self, action: Action, automation_id: str) -> None:
        """Starting the server was the owner's grant, so only a halt or a deny rule refuses."""
        with self.engine.write() as ctx:
            halted = halt.current(ctx.tx) is not None
            request = self._request(action, automation_id)
            decision = decide_granted(request, halted=halted, rules=ctx.config.rules)
            audit.record(ctx.tx, [decision.event()])
        if not decision.allowed:
            raise Refused(decision.ground, decision.message, decision.remedy)

    def _may_read(self, automation_id: str) -> bool:
        rules = self.engine.instance.config.latest().rules
        request = self._request(Action.READ, automation_id)
        return decide_granted(request, halted=False, rules=rules).allowed

    def _own(self, tx: Tx, automation_id: str) -> Automation:
        found = applied.by_id(tx, [automation_id]).get(automation_id)
        if found is None or found.scope != self.scope or found.state is AutomationState.DELETED:
            message = f"There is no automation {automation_id!r} here."
            raise BadInput("not-found", message, "List the automations, and copy an id whole.")
        return found
