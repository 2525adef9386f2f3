"""Counting what a program had answers on. It watches from outside, so no spec can hide a gap."""

from typing import Any

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import Runtime, Task
from watchbill.workflows.results.records import Coverage, Gap


class WatchedRuntime:
    """Stands in for the runtime of any frozen kernel, and keeps the rows of its maps."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._maps: dict[str, list[Json]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    async def agent_map(self, task: Task, *arguments: Any, **options: Any) -> list[Json]:
        rows = self._maps[task.name] = await self._runtime.agent_map(task, *arguments, **options)
        return rows

    def coverage(self, materials: list[Json]) -> Coverage:
        names = {material["id"] for material in materials}
        errors: dict[str, str | None] = {}
        for step, rows in self._maps.items():
            for position, row in enumerate(rows, start=1):
                name = _material_of(row["item"], names) or f"{step} {position}"
                errors[name] = errors.get(name) or row["error"]
        if not self._maps:
            errors = dict.fromkeys(names)
        elif names & errors.keys():
            errors |= dict.fromkeys(sorted(names - errors.keys()), "The workflow passed over it.")
        missing = tuple(Gap(item=name, reason=error) for name, error in errors.items() if error)
        return Coverage(
            used=len(errors) - len(missing),
            total=len(errors),
            of_materials=bool(names) and names == errors.keys(),
            missing=missing,
            blank_pages={
                each["id"]: each["blankPages"] for each in materials if each["blankPages"]
            },
            abridged=getattr(self._runtime, "abridged", {}),
        )


def _material_of(item: Json, names: set[str]) -> str | None:
    """The material that an item is, or that it is an earlier map's answer on."""
    if not isinstance(item, dict):
        return None
    name = item.get("id")
    return (
        name if isinstance(name, str) and name in names else _material_of(item.get("item"), names)
    )
