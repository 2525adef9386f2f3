"""The decision itself: the halt, then any deny, then an allow or a grant, and otherwise deny."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from watchbill.base.paths import folded
from watchbill.config.policy import Action, Effect, Initiator, ResourceKind, Rule, SubjectKind
from watchbill.policy.audit import Event


class Subject(NamedTuple):
    kind: SubjectKind
    id: str
    workspace: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"


class Permission(NamedTuple):
    action: Action
    kind: ResourceKind
    id: str


class Request(NamedTuple):
    subject: Subject
    permission: Permission
    initiator: Initiator


class Grant(NamedTuple):
    """What an act of the owner's allowed. It is exact: a `*` in it matches only a `*`."""

    subject: Subject
    permissions: frozenset[Permission]
    initiators: frozenset[Initiator]

    def covers(self, request: Request) -> bool:
        return (
            request.subject == self.subject
            and request.permission in self.permissions
            and request.initiator in self.initiators
        )


class Ground(StrEnum):
    HALTED = "halted"
    DENY_RULE = "denied-by-rule"
    ALLOW_RULE = "allowed-by-rule"
    GRANT = "granted"
    NO_GRANT = "not-granted"


_ALLOWING = frozenset([Ground.ALLOW_RULE, Ground.GRANT])


class Decision(NamedTuple):
    request: Request
    ground: Ground
    rule: int | None = None
    """The deciding rule's place in `config.toml`, from 1."""

    @property
    def allowed(self) -> bool:
        return self.ground in _ALLOWING

    @property
    def message(self) -> str:
        wanted = self.request.permission
        return f"Policy does not let {self.request.subject} {wanted.action} {wanted.id}."

    @property
    def remedy(self) -> str:
        if self.ground is Ground.HALTED:
            return "Watchbill is halted. Run `watchbill unhalt` when it is safe."
        if self.ground is Ground.DENY_RULE:
            return f"Rule {self.rule} in config.toml denies it. Change or remove that rule."
        return "Nothing grants it. Apply the automation again, or add a rule that allows it."

    def event(self, detail: str = "") -> Event:
        subject, wanted, initiator = self.request
        ground = f"rule {self.rule}" if self.rule else self.ground
        why = f"{ground}, {initiator}, {detail}" if detail else f"{ground}, {initiator}"
        outcome = "allowed" if self.allowed else "denied"
        return Event(str(subject), str(wanted.action), f"{wanted.kind}:{wanted.id}", outcome, why)


def decide(
    request: Request, *, halted: bool, rules: Sequence[Rule], grants: Iterable[Grant]
) -> Decision:
    if halted:
        return Decision(request, Ground.HALTED)
    matching = [(place, rule) for place, rule in enumerate(rules, 1) if _matches(rule, request)]
    for place, rule in matching:
        if rule.effect is Effect.DENY:
            return Decision(request, Ground.DENY_RULE, place)
    for grant in grants:
        if grant.covers(request):
            return Decision(request, Ground.GRANT)
    if matching:
        return Decision(request, Ground.ALLOW_RULE, matching[0][0])
    return Decision(request, Ground.NO_GRANT)


def decide_granted(request: Request, *, halted: bool, rules: Sequence[Rule]) -> Decision:
    """For what the owner granted by setting it up, such as a route. A halt or a deny stops it."""
    grant = Grant(request.subject, frozenset([request.permission]), frozenset([request.initiator]))
    return decide(request, halted=halted, rules=rules, grants=[grant])


def _matches(rule: Rule, request: Request) -> bool:
    subject, wanted = request.subject, request.permission
    return (
        _like(subject.kind, rule.subject.kind)
        and _like(subject.id, rule.subject.id)
        and _like(folded(subject.workspace), folded(rule.subject.workspace))
        and _like(wanted.kind, rule.resource.kind)
        and _like(wanted.id.lower(), rule.resource.id.lower())  # So that `Bash` denies `bash`.
        and any(_like(wanted.action, action) for action in rule.actions)
        and any(_like(request.initiator, initiator) for initiator in rule.initiators)
    )


def _like(value: str, pattern: str) -> bool:
    """Only `*` is special, so that a path with brackets in it means itself."""
    return fnmatchcase(value, pattern.replace("[", "[[]").replace("?", "[?]"))
