"""Giving a job's agent the scripts and other files of its skills."""

from watchbill.agents import skills
from watchbill.automations.definitions.definition import AgentWork
from watchbill.changes.blocking import off_loop
from watchbill.changes.project import cache_folder
from watchbill.sandbox.reach import Access, Reach, Rule


async def provide(work: AgentWork, reach: Reach) -> tuple[list[str], Reach]:
    """What the agent is to be told, and its reach with those files to read."""
    files = work.agent.skill_files
    if not files:
        return [], reach
    if {"shell", "bash", "exec_command"}.isdisjoint(map(str.lower, work.tools)):
        return list(skills.quoted(files)), reach
    top = await off_loop(lambda: skills.unpack(files, cache_folder("skills")))
    names = dict.fromkeys(file.path.partition("/")[0] for file in files)
    told = [
        f"Commands can read and run the files of the skill {name} in {top / name}."
        for name in names
    ]
    return told, reach.adding(Rule(top, Access.READ))
