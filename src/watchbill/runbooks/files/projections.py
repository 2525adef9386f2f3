"""The files in `.runbook/`. They are copies of what the ledger says, and are never read back."""

from pathlib import PurePath

from watchbill.runbooks.files import reports
from watchbill.runbooks.files.markup import block, bullets, page, section, text, when
from watchbill.runbooks.folder import REVISION_DRAFT, ROOT, Folder
from watchbill.runbooks.model import drafts, status
from watchbill.runbooks.model.revisions import Revision
from watchbill.runbooks.model.runbook import RunbookDetails

STATUS = "STATUS.md"
STATE = ".internal/state.json"
_IGNORED = f"runs/*/DRAFT.md\nruns/*/{REVISION_DRAFT}\nruns/*/{STATUS}\nruns/*/.internal/\n"
_STATE_KEYS = {"run_id", "state", "revision", "challenge", "active", "verified"}


def repair(folder: Folder, details: RunbookDetails) -> list[str]:
    """Make the files say what the ledger does, and name those that said something else.

    A report or revision that the ledger does not have is moved to `.internal/strays/`.
    """
    root = Folder(folder.workspace, PurePath(ROOT))
    if root.read(".gitignore", 1) is None:
        root.write(".gitignore", _IGNORED.encode())
    wanted = _files(details)
    wrong = []
    for name, content in wanted.items():
        data = content.encode()
        if folder.read(name, len(data) + 1) != data:
            folder.write(name, data)
            wrong.append(name)
    for name in [
        "RUNBOOK.md",
        REVISION_DRAFT,
        *folder.names("reports"),
        *folder.names("revisions"),
    ]:
        is_hidden = PurePath(name).name.startswith(
            "."
        )  # Such as another call's file, half written.
        if name not in wanted and not is_hidden and folder.read(name, 0) is not None:
            folder.move(name, f".internal/strays/{PurePath(name).name}")
            wrong.append(name)
    # The status also moves with approvals and jobs, so a difference there is no sign of tampering.
    return [folder.path(name) for name in wrong if name != STATUS]


def _files(details: RunbookDetails) -> dict[str, str]:
    runbook = details.runbook
    files = {
        STATE: runbook.model_dump_json(indent=2, include=_STATE_KEYS) + "\n",
        STATUS: _status(details),
    }
    if details.revisions:
        files["RUNBOOK.md"] = _runbook(details)
    if runbook.decision and runbook.decision.draft:
        files[REVISION_DRAFT] = runbook.decision.draft
    files |= {f"revisions/{each.name}.md": _revision(each) for each in details.revisions}
    return files | {f"reports/{each.name}": each.text for each in details.reports}


def _runbook(details: RunbookDetails) -> str:
    revision = details.revision
    chain = [
        f"[{each.name}](revisions/{each.name}.md): {each.kind}, by {each.authority},"
        f" {when(each.made_at)}"
        for each in details.revisions
    ]
    return page(
        text(revision.contract.title),
        f"The terms in force, {revision.name}. Watchbill writes this file, and undoes edits to it.",
        reports.terms_in_words(revision.terms),
        section("Revisions", bullets(chain)),
    )


def _revision(revision: Revision) -> str:
    facts = [
        f"Kind: {revision.kind}",
        f"Agreed by: {revision.authority}, {when(revision.made_at)}",
        f"Digest: `{revision.digest}`",
        f"Parent's digest: `{revision.parent}`" if revision.parent else "Parent: none",
    ]
    draft = revision.terms.draft
    return page(
        f"{revision.name}: {text(revision.contract.title)}",
        bullets(facts),
        section("Contract", block(drafts.as_json(revision.contract), "json")),
        section("The draft, as approved", block(draft, "markdown") if draft else ""),
    )


def _status(details: RunbookDetails) -> str:
    now = status.describe(details)
    milestones = [f"**{each.id}, {text(each.title)}**: {each.state}" for each in now.milestones]
    return page(
        f"{text(now.title)}: {now.state.words}",
        section("Next", block(now.next)),
        section("Milestones", bullets(milestones)),
        section("Verifications", bullets(f"**{v.id}**: {v.verdict}" for v in now.verifications)),
        section("Reports", reports.history(details, "reports/")),
    )
