"""What `doctor` has to say of the sandbox."""

from collections.abc import Iterator, Sequence

from watchbill.automations.definitions import applied, description
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.base.findings import MAX_OF_A_KIND, Finding
from watchbill.config import Config
from watchbill.config.sandbox import OFF
from watchbill.instance import Instance
from watchbill.sandbox import overview


def examine(instance: Instance, config: Config) -> Iterator[Finding]:
    with instance.ledger.read() as tx:
        setups = applied.one_of_each_setup(tx)
        # A set-up includes the sandbox, so only those that are remarked on are read in full.
        remarkable = [each for each in setups if _is_remarkable(each, config)]
        alike = [other for each in remarkable for other in applied.alike(tx, each)]
    found = {each.id: each.definition for each in (*setups, *alike)}
    definitions = [definition for _, definition in sorted(found.items()) if definition]
    is_needed = any(description.needs_backend(each, config) for each in definitions)
    if is_needed or config.sandbox != OFF:
        for finding in overview.of_this_machine(in_place=is_needed):
            if is_needed:
                yield finding
            elif finding.needs_owner:  # No job is stopped by it yet.
                yield finding.but(needs_owner=False)
    if off := [each for each in definitions if description.sandbox_of(each, config) == OFF]:
        yield Finding(
            code="sandbox-off",
            message=f"These run with no sandbox, and all your rights: {_ids(off)}.",
            remedy='Remove sandbox = "off", give each what it needs under [sandbox], and apply.',
            needs_owner=False,
        )
    if config.sandbox != OFF and (others := list(filter(_has_none_of_its_own, definitions))):
        yield Finding(
            code="sandbox-new",
            message=f"These name no sandbox, and now run in the default one: {_ids(others)}.",
            remedy="Give each what it needs under [sandbox] in its file, and apply it again.",
            needs_owner=False,
        )


def _is_remarkable(automation: applied.Automation, config: Config) -> bool:
    definition = automation.definition
    if definition is None or not isinstance(definition.work, AgentWork):
        return False
    is_older = automation.setup != definition.setup_digest()
    return is_older or description.sandbox_of(definition, config) == OFF


def _has_none_of_its_own(definition: Definition) -> bool:
    work = definition.work
    return isinstance(work, AgentWork) and work.needs_sandbox and work.sandbox is None


def _ids(definitions: Sequence[Definition]) -> str:
    named = ", ".join(each.id for each in definitions[:MAX_OF_A_KIND])
    others = len(definitions) - MAX_OF_A_KIND
    return f"{named} and {others:,} more" if others > 0 else named
