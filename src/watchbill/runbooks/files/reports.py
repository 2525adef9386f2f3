"""The numbered reports. Each is written once, into the ledger, for a person to read later."""

from collections.abc import Sequence
from datetime import datetime

from watchbill.base.phrases import count, some
from watchbill.runbooks.files.markup import (
    block,
    bullets,
    code,
    join,
    listed,
    page,
    section,
    text,
    when,
)
from watchbill.runbooks.files.workspace import Snapshot
from watchbill.runbooks.model import messages, protection, summaries
from watchbill.runbooks.model.evidence import Event, Evidence, Validity
from watchbill.runbooks.model.requests import Checkpoint, Experiment, Finish
from watchbill.runbooks.model.revisions import Revision, Terms
from watchbill.runbooks.model.runbook import (
    Decision,
    FileChanges,
    Report,
    Resolution,
    RunbookDetails,
)
from watchbill.runbooks.model.states import State

FINAL = "999-final.md"
MAX_PATHS = 50
_OUTPUT_LINES = 15

_FATES = {
    Validity.CARRY: "Still counts",
    Validity.INVALIDATE: "No longer counts, and must be verified again",
    Validity.REVALIDATE: "Counts again",
}


def plan_approved(revision: Revision, sha256: str) -> Report:
    headline = f"Plan approved: {messages.one_line(revision.contract.title, 200)}"
    intro = (
        f"The owner approved {revision.authority}, and work began at {when(revision.made_at)} under"
        f" {revision.name}. The approved draft has the SHA-256 `{sha256}`."
    )
    body = [intro, terms_in_words(revision.terms)]
    return _report("000-plan-approved.md", headline, revision.made_at, *body)


def terms_in_words(terms: Terms) -> str:
    contract = terms.contract
    criteria = [
        f"**{each.id}**{'' if each.required else ' (optional)'}: {text(each.description)}"
        f" Shown by {each.verification or 'the agent’s statement alone'}."
        for each in contract.success_criteria
    ]
    milestones = [
        f"**{each.id}, {text(each.title)}**: {text(each.expected_outcome)}"
        + (f" Checked by {', '.join(each.verifications)}." if each.verifications else "")
        for each in contract.milestones
    ]
    checks = []
    for each in contract.all_verifications:
        need = "" if each in contract.required_proofs else " (optional)"
        how = "It has no command, so it rests on the agent's statement."
        if each.command:
            how = f"Watchbill runs {code(each.command)}."
        if each.protect:
            files = count(len(protection.covered(each.protect, terms.protected)), "file")
            how += f" Protected: {', '.join(map(code, each.protect))} ({files})."
        checks.append(f"**{each.id}**{need}: {text(each.description)} {how}")
    return join(
        section("Desired effect", text(contract.desired_effect)),
        section("Plan", text(contract.plan_summary), bullets(milestones)),
        section("Success criteria", bullets(criteria)),
        section("Verifications", bullets(checks)),
        listed("Constraints", contract.constraints),
        listed("Not goals", contract.non_goals),
        listed("Verification strategy", contract.verification_strategy),
        listed("Resource boundaries", contract.resource_boundaries),
        listed("Decided already", contract.decisions),
    )


def checkpoint(
    details: RunbookDetails,
    request: Checkpoint,
    evidence: Sequence[Evidence],
    changes: FileChanges,
    now: datetime,
) -> Report:
    name, headline = "verification", "Verified, with no milestone closed"
    if request.milestone:
        title = messages.one_line(details.contract.milestone(request.milestone).title, 200)
        name, headline = f"{request.milestone}-checkpoint", f"{request.milestone} verified: {title}"
    notes = [
        f"**{each.id}** is {'met' if each.met else 'not met'}: {text(each.evidence)}"
        for each in request.criteria
    ]
    report = _report(
        _numbered(details, name),
        headline,
        now,
        _dateline(details, now) + (f" Next: {request.next}." if request.next else ""),
        section("Outcome, in the agent's words", text(request.outcome)),
        section("Verifications", *map(_evidence, evidence)),
        section("Files changed since the last milestone", _files(changes)),
        listed("Changes, in the agent's words", request.changes),
        section("Criteria, in the agent's words", bullets(notes)),
        section("Experiments", bullets(map(_experiment, request.experiments))),
        listed("Artifacts", request.artifacts),
        listed("Deviations", request.deviations),
        listed("Risks", request.risks),
    )
    return report.but(checkpoint=request)


def decision_request(details: RunbookDetails, decision: Decision, now: datetime) -> Report:
    options = []
    for each in decision.options:
        advice = " (recommended)" if each.id == decision.recommendation else ""
        options += [f"### {each.id}{advice}", text(each.summary)]
        options += [f"It reopens {', '.join(each.reopen)}."] if each.reopen else []
        options.append(_difference(details.revision.terms, each.terms))
    lines = [f"RUNBOOK RESUME {each}" for each in messages.answers(decision)]
    return _report(
        _numbered(details, "decision-request"),
        f"Paused for decision {decision.id}",
        now,
        _dateline(details, now),
        section("Why", text(decision.reason), text(decision.question or "")),
        section("The changes", block(decision.diff, "diff") if decision.diff else ""),
        section("Options", *options),
        section(
            "How to answer",
            "Send a line as a whole message, or give its last word to `watchbill runbook resume`.",
            block("\n".join(lines)),
            f"For another way, send `RUNBOOK REVISE {decision.id}` with your idea below it.",
        ),
    )


def resolution(
    details: RunbookDetails, answer: Resolution, revision: Revision, events: Sequence[Event]
) -> Report:
    fates = []
    for validity, words in _FATES.items():
        pieces = [details.proofs.evidence[e.evidence - 1] for e in events if e.validity is validity]
        if names := sorted({each.verification for each in pieces}):
            fates.append(f"{words}: {', '.join(names)}")
    effect = f"Work goes on under {revision.name}, a {revision.kind}."
    report = _report(
        _numbered(details, "decision-resolution"),
        f"Decision {answer.decision} answered: {messages.one_line(answer.summary, 80)}",
        revision.made_at,
        f"{when(revision.made_at)}. {effect}"
        + (f" {answer.reopened} is open again." if answer.reopened else ""),
        section("The owner's answer", f"**{answer.choice}**: {text(answer.summary)}"),
        section("What changed in the terms", _difference(details.revision.terms, revision.terms)),
        section("Earlier evidence", bullets(fates)),
        section("Files changed during the pause", _files(answer.changed_while_paused)),
    )
    return report.but(answer=answer)


def final(
    details: RunbookDetails,
    request: Finish,
    changes: FileChanges,
    snapshot: Snapshot,
    now: datetime,
) -> Report:
    def verdict(proof: str) -> str:
        evidence = details.latest.get(proof)
        if evidence is None:
            return "has no evidence"
        is_current = evidence.fingerprint.subject == snapshot.digest
        return evidence.verdict + ("" if is_current else ", before the last change to the files")

    contract = details.contract
    criteria = [
        f"**{each.id}**{'' if each.required else ' (optional)'}: {text(each.description)}"
        f" {each.verification or 'It'} {verdict(each.proof)}."
        for each in contract.success_criteria
    ]
    said = [each.checkpoint for each in details.reports if each.checkpoint]
    proven = [details.latest[each.id] for each in contract.required_proofs]
    return _report(
        FINAL,
        f"Completed: {messages.one_line(contract.title, 200)}",
        now,
        f"{_dateline(details, now)} All required evidence describes the files as they were then,"
        f" whose hash is `{snapshot.digest[:16]}`.",
        section("Summary, in the agent's words", text(request.summary)),
        listed("Remaining risks", request.remaining_risks),
        section("Success criteria", bullets(criteria)),
        section("Required verifications", *map(_evidence, proven)),
        section("Files changed since the start", _files(changes)),
        listed("Deviations", [each for request in said for each in request.deviations]),
        section("How it went", history(details)),
    ).but(summary=request.summary)


def abandoned(details: RunbookDetails, state: State, reason: str | None, now: datetime) -> Report:
    unfinished = details.open_milestones if details.revisions else []
    return _report(
        FINAL,
        f"{state.capitalize()}: {messages.one_line(details.runbook.title, 200)}",
        now,
        f"{when(now)}. The owner ended this runbook. It did not pass the Finish Gate.",
        section("Why", text(reason or "")),
        listed("Milestones not verified", unfinished),
        section("How it went", history(details)),
    )


def history(details: RunbookDetails, folder: str = "") -> str:
    return bullets(
        f"{when(each.at)}: {text(each.headline)} ([{each.name}]({folder}{each.name}))"
        for each in details.reports
    )


def _report(name: str, headline: str, at: datetime, *parts: str) -> Report:
    return Report(name=name, headline=headline, text=page(text(headline), *parts), at=at)


def _numbered(details: RunbookDetails, name: str) -> str:
    """Tens while they last, and then names that still sort before the final report."""
    place = len(details.reports)
    return f"{place * 10:03}-{name}.md" if place < 99 else f"990-{place:05}-{name}.md"


def _dateline(details: RunbookDetails, now: datetime) -> str:
    return f"{when(now)}, under {details.revision.name}."


def _evidence(evidence: Evidence) -> str:
    verdict = f"**{evidence.verification}** {evidence.verdict}"
    if evidence.command is None:
        return f"{verdict}: {text(evidence.output)}"
    ending = "\n".join(evidence.output.split("\n")[-_OUTPUT_LINES:])
    ran = f"{verdict}: {code(evidence.command)}, in {evidence.seconds:.1f} s."
    if evidence.check_files:
        ran += f" It also passed with these as they were approved: {_paths(evidence.check_files)}."
    return join(ran, block(ending) if ending else "")


def _experiment(experiment: Experiment) -> str:
    conclusion = text(experiment.conclusion) if experiment.conclusion else "none drawn."
    return f"**{text(experiment.title)}** ({experiment.status}). Conclusion: {conclusion}"


def _difference(before: Terms, after: Terms) -> str:
    lines = summaries.plan_difference(before, after)
    accepted = [path for path, was in before.protected.items() if after.protected.get(path) != was]
    parts = [block("\n".join(lines), "diff")] if lines else []
    if accepted:
        parts.append(f"No longer held to what was first approved: {_paths(accepted)}.")
    return join(*parts) or "The plan stays as it is."


def _files(changes: FileChanges) -> str:
    if changes.unknown:
        return "Some did, but the earlier listing is not at hand to say which."
    groups = {"Added": changes.added, "Modified": changes.modified, "Deleted": changes.deleted}
    return bullets(f"{verb}: {_paths(paths)}" for verb, paths in groups.items() if paths) or "None."


def _paths(paths: Sequence[str]) -> str:
    return some([code(path) for path in paths], MAX_PATHS)
