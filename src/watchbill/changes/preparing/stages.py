"""Preparing a worktree, with `setup` where the job has one.

The network is open only to the `setup` of a base. On an agent's commit it would run the agent's
code, so there it has the job's own network, and starts from what it made for the base.
"""

from dataclasses import replace

from watchbill.base.digests import derive_id
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.changes.blocking import off_loop
from watchbill.changes.checks.verification import Outcome
from watchbill.changes.preparing import dependencies, redirects, setups
from watchbill.changes.preparing.furnishing import furnish, owners_dependencies
from watchbill.changes.preparing.setups import Kept, Watch
from watchbill.changes.project import Project, cache_folder
from watchbill.changes.trees import Tree
from watchbill.changes.worktrees import Worktree
from watchbill.config.sandbox import ANY_HOST, OFF
from watchbill.sandbox.reach import Reach

_FROM_CACHES = {"UV_OFFLINE": "1", "npm_config_offline": "true", "CARGO_NET_OFFLINE": "true"}


async def for_agent(project: Project, worktree: Worktree, base: Tree) -> Reach:
    kept = await _set_up(project, base)
    return await off_loop(furnish, project, worktree, base.commit, kept)


async def for_check(project: Project, worktree: Worktree, base: Tree) -> Reach | Outcome:
    """An outcome is that of a `setup` which the commit made necessary, and which failed."""
    await off_loop(redirects.in_links, project, worktree)
    if project.sandbox == OFF:
        await off_loop(redirects.in_files, project, worktree)
    kept = await _set_up(project, base)
    is_offline = project.sandbox != OFF and not project.sandbox.network
    if (
        kept is None
        or await off_loop(kept.suits, Tree(base.repository, worktree.base))
        or (is_offline and kept.is_only_dependencies)
    ):
        return await off_loop(furnish, project, worktree, base.commit, kept)
    assert project.setup is not None
    reach = await off_loop(furnish, project, worktree, base.commit, kept, for_setup=True)
    variables = {**reach.variables, **(_FROM_CACHES if is_offline else {})}
    done = await project.run(project.setup, replace(reach, variables=variables), worktree)
    if done.exit_code == 0:
        return replace(reach, variables={**reach.variables, "UV_NO_SYNC": "1"})
    why = "The work changed files that setup reads, so it ran again, with the job's own network."
    return done.but(output=f"{done.output.rstrip()}\n[{why} It failed.]")


def stamp(project: Project) -> str:
    """Changes with whatever a worktree is given, other than through its commit."""
    lent = dependencies.stamp(project.top, owners_dependencies(project))
    return derive_id(ascii([project.setup, project.sandbox == OFF, *lent]))


async def _set_up(project: Project, base: Tree) -> Kept | None:
    if project.setup is None:
        return None
    job = derive_id(ascii([project.checkout, project.setup]))
    shelf = cache_folder("setups", job, await off_loop(stamp, project))
    if kept := await off_loop(setups.find, shelf, base):
        return kept
    project.note("setup", "Running setup, with the network open.")
    async with project.copy(base) as copy:
        reach = await off_loop(furnish, project, copy, base.commit, None, for_setup=True)
        home = copy.beside / "home"
        home.mkdir(exist_ok=True)
        watch = await off_loop(Watch.begin, copy, base)
        online = replace(reach, network=(ANY_HOST, *reach.network))
        done = await project.run(project.setup, online, copy)
        if done.exit_code:
            message = f"The setup command exited with {done.exit_code}. {done.output[-2000:]}"
            remedy = "Fix setup. It runs in a fresh worktree and a sandbox, with the network open."
            details = ("setup-failed", message.strip(), remedy)
            raise Failed(FailureClass.EXECUTION, Phase.SETUP, *details)
        return await off_loop(watch.keep, shelf, home)
