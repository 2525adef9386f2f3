"""What a run's agent is given: its prompt, tools, reach and limits."""

from watchbill.agents.turn import Turn
from watchbill.automations.executors import dry_run, skill_files
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.isolation import Site
from watchbill.automations.states import Mode

STRAY_CALLS = 3
"""How often a model with no tools is told so before its run fails."""


async def first_turn(snapshot: Snapshot, site: Site, prompt: str) -> Turn:
    work, limits = site.work, snapshot.definition.limits
    is_one_request = snapshot.mode is Mode.DIRECT
    reads_repository = work.tools and work.repo_instructions is not False
    told = [await site.instructions() if reads_repository else "", work.agent.instructions]
    of_skills, reach = await skill_files.provide(work, await site.confine())
    agent = work.agent.but(instructions="\n\n".join(filter(None, [*told, *of_skills])))
    outward, earlier = dry_run.outward_tools(work, site.project.sandbox), snapshot.earlier
    return Turn(
        run_id=snapshot.run_id,
        agent=agent,
        prompt=prompt,
        workspace=site.folder,
        reach=reach,
        tools=work.tools if snapshot.mode.has_tools else (),
        hold=(*(work.hold or ()), *(outward if site.is_dry else ())),
        made_before=frozenset(earlier.made if earlier else ()),
        outward=outward,
        read_only=work.read_only or (),
        notes=snapshot.notes or {},
        fetch_hosts=work.fetch_hosts,
        pass_env=work.pass_env,
        max_tool_calls=limits.max_tool_calls if work.tools or is_one_request else STRAY_CALLS,
        max_output_tokens=limits.max_output_tokens,
        max_total_tokens=limits.max_total_tokens,
        max_cost=limits.max_cost,
        ceiling=snapshot.ceiling_in_force,
        output_schema=work.output_schema,
        may_block_in_json=work.output_schema is not None,
        earlier_usage=snapshot.used_before,
    )
