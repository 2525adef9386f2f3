"""`remember`: notes for the automation's next run.

The tool stores nothing. It checks that a note fits, and the journal has the call. When the run has
succeeded, the notes are taken from there.
"""

from collections.abc import Mapping

from pydantic import Field

from watchbill.agents.tools import REMEMBER
from watchbill.agents.tools.tool import Tool, ToolError, define
from watchbill.base.digests import derive_id
from watchbill.base.records import Record

MAX_NAME_CHARACTERS = 60
MAX_NOTE_CHARACTERS = 4000
MAX_TOTAL_CHARACTERS = 16_000
MAX_NOTES = 100


class Remember(Record):
    """Keep a note for the next runs of this job, which start with no other memory of this one.

    Notes are kept only if this run succeeds.
    """

    text: str = Field(description=f"At most {MAX_NOTE_CHARACTERS} characters. Empty deletes it.")
    name: str = Field(default="", description="A short name. It replaces the note of that name.")

    @property
    def key(self) -> str:
        """A note that was given no name is named after its text."""
        return " ".join(self.name.casefold().split()) or derive_id(self.text.strip())[:6]

    def objection(self, notes: Mapping[str, str]) -> str | None:
        """Why this cannot be done to those notes. Making room always can."""
        text = self.text.strip()
        if not text:
            return None if self.key in notes else f"There is no note named {self.name[:60]!r}."
        if len(self.key) > MAX_NAME_CHARACTERS:
            return f"A name has at most {MAX_NAME_CHARACTERS} characters."
        if len(text) > MAX_NOTE_CHARACTERS:
            return f"A note has at most {MAX_NOTE_CHARACTERS:,} characters."
        after = {**notes, self.key: text}
        is_full = len(after) > MAX_NOTES or sum(map(len, after.values())) > MAX_TOTAL_CHARACTERS
        if is_full and len(text) > len(notes.get(self.key, "")):
            return (
                f"The memory is full, at {MAX_NOTES} notes or {MAX_TOTAL_CHARACTERS:,} characters."
                " Shorten or delete a note first."
            )
        return None


def remember_tool(given: Mapping[str, str]) -> Tool:
    notes = dict(given)

    async def perform(note: Remember) -> str:
        if objection := note.objection(notes):
            raise ToolError(objection)
        if not note.text.strip():
            del notes[note.key]
            return f"Deleted {note.key!r}."
        notes[note.key] = note.text.strip()
        return f"Noted as {note.key!r}."

    return define(REMEMBER, Remember, perform, changing=False)
