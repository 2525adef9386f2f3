"""What any host tells the guard, and what the guard answers."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    Witness = Callable[[str], str | None]
    """Given a message's id: its text, if the host's own record shows that a person typed it."""

STOPPED_BY_HOST = " in DeepSeek Harness"
"""Ends the label of a job that its host stops when the runbook pauses or finishes."""


class Caller:
    def __init__(
        self,
        conversation: str,
        folder: str,
        *,
        subagent: bool = False,
        witness: "Witness | None" = None,
    ) -> None:
        """A subagent has the id of its top-level conversation. `folder` is a real path.

        With no `witness`, nothing that is said in this conversation counts as the owner's word.
        """
        self.conversation = conversation
        self.folder = folder
        self.subagent = subagent
        self.witness = witness


class Call:
    def __init__(
        self,
        tool: str,
        *,
        command: str = "",
        paths: "Sequence[str]" = (),
        starts: "Job | None" = None,
    ) -> None:
        """`command` is shell text, `paths` are files that it names, `starts` outlives the call."""
        self.tool = tool
        self.command = command
        self.paths = paths
        self.starts = starts


class Job:
    def __init__(self, id_: str, label: str, *, subagent: bool = False) -> None:
        self.id = id_
        self.label = label
        self.subagent = subagent


class Reply:
    def __init__(self, *, denial: str = "", remark: str = "") -> None:
        """`denial` stops the call, or the end of the turn. `remark` is for agent and owner."""
        self.denial = denial
        self.remark = remark
