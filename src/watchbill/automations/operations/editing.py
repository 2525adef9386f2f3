"""Writing an automation as text: check it, try it, apply it.

One that came from a file is edited as that file, and applying saves it, so the two stay the same.
A draft carries a hash of what its writer saw, and never overwrites what has changed since.
"""

import codecs
import logging
import os
from concurrent.futures import Future
from pathlib import Path
from threading import Thread

from watchbill.automations.definitions import applied, export, file_links, files
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.file_links import FileState
from watchbill.automations.definitions.files import Text
from watchbill.automations.engine import Engine
from watchbill.automations.operations import applying, changes, owner
from watchbill.automations.operations.applying import Applied
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import AutomationState, Mode
from watchbill.automations.views import browsing
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput, Refused
from watchbill.base.files import write_file
from watchbill.base.records import Record
from watchbill.base.userfiles import read_text, user_path
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable

logger = logging.getLogger(__name__)

_BLANK = """\
---
id: my-job
schedule: daily at 8:00
budget: shared
---
Suggest one small thing to learn today.
"""


class Draft(Record):
    text: str
    """Markdown with front matter, or TOML."""
    folder: str
    """What its relative paths start from."""
    name: str = "job"
    """It stands for a file's name: in errors, and as the default id."""
    edits: str | None = None
    """The id of the automation that it changes. None for a new one."""
    seen: str | None = None
    """With `edits`: a hash of that automation and its file, as they were when this was opened."""
    file: str | None = None
    """What applying it also saves. It is looked up again, and never taken from a request."""


def blank() -> Draft:
    return Draft(text=_BLANK, folder=str(Path.home()))


def open_draft(engine: Engine, automation_id: str) -> Draft:
    """Its file as that is now, or else what a file of it would hold."""
    with engine.instance.ledger.read() as tx:
        automation = browsing.automation(tx, automation_id)
        return _present(engine, tx, automation)


def copy(engine: Engine, automation_id: str) -> Draft:
    with engine.instance.ledger.read() as tx:
        definition = browsing.automation(tx, automation_id, deleted=True).readable_definition()
    name = f"{definition.id[:59]}-copy"
    text = export.as_file(definition.but(id=name), engine.instance.config.load())
    return Draft(text=text, folder=definition.workspace, name=name)


def check(engine: Engine, draft: Draft) -> Applied:
    """What applying it would do: the difference, the next times and any cautions."""
    written, expected, _ = _settled(engine, draft)
    return applying.apply(engine, [written], dry_run=True, expected=expected)[0]


def apply(engine: Engine, draft: Draft) -> Applied:
    written, expected, file = _settled(engine, draft)
    if file is None:
        return applying.apply(engine, [written], expected=expected)[0]
    applying.apply(engine, [written], dry_run=True, expected=expected)
    before = _save(file, written.text)
    try:
        return applying.apply(engine, [file], expected=expected)[0]
    except BaseException:
        write_file(file.resolve(), before)
        raise


def start_dry_run(engine: Engine, draft: Draft) -> str:
    """Try it as `run --dry-run` would, on a thread of this process. Returns the run's id."""
    written = _written(draft)
    queued: Future[str] = Future()

    def run() -> None:
        try:
            owner.run(engine, Coordinator(engine, queued.set_result), written, Mode.DRY_RUN)
        except Exception as error:
            if queued.done():
                logger.warning("A dry run did not end well. %s", error)
            else:
                queued.set_exception(error)

    Thread(target=run, name="dry run", daemon=True).start()
    return queued.result()


def _present(engine: Engine, tx: Tx, automation: Automation) -> Draft:
    changes.require_owned_by(automation, None)
    link = file_links.look(tx, [automation]).get(automation.id)
    if link and link.state in (FileState.SAME, FileState.CHANGED):
        file = Path(link.path)
        draft = Draft(text=read_text(file), folder=str(file.parent), name=file.name, file=link.path)
    else:
        text = export.as_file(automation.readable_definition(), engine.instance.config.load())
        is_there = os.path.isdir(automation.workspace)  # noqa: PTH112
        folder = automation.workspace if is_there else str(Path.home())
        draft = Draft(text=text, folder=folder, name=automation.id)
    return draft.but(edits=automation.id, seen=derive_id(automation.digest, draft.text))


def require_folder(typed: str) -> Path:
    folder = user_path(storable(typed.strip()))
    if not (folder.is_absolute() and os.path.isdir(folder)):  # noqa: PTH112
        remedy = "Give the whole path of a folder on the machine where Watchbill runs."
        raise BadInput("missing-workspace", f"{str(folder)[:200]!r} is not a folder.", remedy)
    return folder


def _written(draft: Draft) -> Text:
    return Text(draft.text.replace("\r\n", "\n"), require_folder(draft.folder), draft.name)


def _settled(engine: Engine, draft: Draft) -> tuple[Text, dict[str, str | None], Path | None]:
    """Its text, the digest that it may replace, and the file to save."""
    with engine.instance.ledger.read() as tx:
        edited = browsing.automation(tx, draft.edits) if draft.edits else None
        present = _present(engine, tx, edited) if edited else None
    if present and draft.seen != present.seen:
        what = f"{present.edits} or its file" if present.file else present.edits
        remedy = "Copy your text, open it again, and repeat your change there."
        raise Refused("version-conflict", f"{what} has changed since you opened it.", remedy)
    written = _written(present.but(text=draft.text) if present else draft)
    parsed = files.parse(written)
    name = storable(str(parsed.get("id") or "").strip())
    if edited and name != edited.id:
        remedy = f"Put back the id {edited.id!r}. For a second automation, make a copy."
        error = BadInput("id-changed", "An automation keeps its id.", remedy)
        raise parsed.source.blame(["id"], error)
    with engine.instance.ledger.read() as tx:
        holder = None if edited else applied.by_id(tx, [name]).get(name)
    if holder and holder.state is not AutomationState.DELETED:
        error = BadInput("id-taken", f"There is an automation {name!r}.", "Choose another id.")
        raise parsed.source.blame(["id"], error)
    file = Path(present.file) if present and present.file else None
    return written, {name: edited.digest if edited else None}, file


def _save(file: Path, text: str) -> bytes:
    """Keep its line ends and its byte-order mark. Returns what it held."""
    try:
        before = file.read_bytes()
        lines = text.replace("\n", "\r\n") if b"\r\n" in before else text
        mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
        if (after := mark + lines.encode(errors="replace")) != before:
            write_file(file.resolve(), after)
    except OSError as error:
        message = f"Cannot save {file}: {error.strerror}. Nothing was changed."
        raise Refused("unwritable-file", message, "Check its folder's permissions.") from error
    return before
