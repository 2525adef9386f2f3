"""What the signals of a scope add up to. A new owner inherits none of them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.executors.executor import Addition
from watchbill.base.records import Record
from watchbill.learning.preferences.catalog import CATALOG, Setting, Tier
from watchbill.learning.states import PreferenceState, SignalKind
from watchbill.learning.tables import in_scope, preference_scopes, preferences, signals
from watchbill.ledger import Tx
from watchbill.ledger.database import fields_of
from watchbill.policy import owners

LIFETIME = timedelta(days=90)
MIN_SIGNALS = 2
MIN_CONFIDENCE = 0.75
MAX_CONTRADICTION = 0.25
MAX_ACTIVE = 6

_DOUBT = 0.5
"""The weight that support must outweigh: two fresh signals give 80%, and two month-old ones 73%."""
_HEADING = (
    "The owner's preferences. Where the task asks for an exact answer or form, the task wins:"
)


class Signal(Record):
    id: str
    value: str
    kind: SignalKind
    run_id: str | None
    at: datetime
    weight: float
    """From 1 when it is new to 0 when it has expired, or was overruled by the owner."""


class Weighing(Record):
    support: int
    """How many signals for this very value still count."""
    confidence: float
    contradiction: float
    ready: bool


class Obstacle(StrEnum):
    """What keeps a preference out of prompts."""

    ONLY_COUNTED = "only-counted"
    PAUSED = "paused"
    OTHER_CHOICE = "other-choice"
    TOO_FEW_SIGNALS = "too-few-signals"
    CONTRADICTED = "contradicted"
    NO_ROOM = "no-room"
    APPROVAL = "approval"
    ACTIVATION = "activation"


class Hypothesis(Weighing):
    key: str
    value: str
    tier: Tier
    state: PreferenceState
    version: int
    sentence: str
    signals: tuple[Signal, ...]
    """All that bear on its key, for and against, oldest first."""
    obstacle: Obstacle | None = None
    """In a profile. One that is in force, or was rolled back, has none."""
    waits_for: str | None = None
    """In a profile: why one that is ready is not active yet."""

    @property
    def setting(self) -> Setting:
        return Setting(self.key, self.value)


def weight(age: timedelta) -> float:
    return min(1.0, max(0.0, 1 - age / LIFETIME))


def weigh(value: str, about_its_key: Sequence[Signal]) -> Weighing:
    """While an explicit choice has any weight, it alone decides what is ready."""
    live = [signal for signal in about_its_key if signal.weight]
    supporting = [signal.weight for signal in live if signal.value == value]
    support = sum(supporting)
    against = sum(signal.weight for signal in live if signal.value != value)
    confidence = support / (support + _DOUBT)
    contradiction = against / (support + against) if live else 0
    if chosen := {signal.value for signal in live if signal.kind is SignalKind.CHOICE}:
        ready = value in chosen
        confidence = 1 if ready else confidence
    else:
        convincing = confidence >= MIN_CONFIDENCE and round(contradiction, 6) <= MAX_CONTRADICTION
        ready = len(supporting) >= MIN_SIGNALS and convincing
    return Weighing(
        support=len(supporting), confidence=confidence, contradiction=contradiction, ready=ready
    )


def in_(tx: Tx, scope: Scope) -> list[Hypothesis]:
    """The present owner's hypotheses in a scope, by key and value."""
    version = owners.current(tx).version
    by_key: dict[str, list[Signal]] = {key: [] for key in CATALOG}
    given = signals.select().where(in_scope(signals, scope), signals.c.owner_version == version)
    for row in tx.rows(given.order_by(signals.c.at, signals.c.id)):
        left = 0 if row.overruled else weight(tx.now - row.at)
        by_key[row.key].append(Signal(**fields_of(Signal, row), weight=left))
    held = preferences.select().where(in_scope(preferences, scope)).filter_by(owner_version=version)
    found = [
        Hypothesis(
            **dict(weigh(row.value, by_key[row.key])),
            **fields_of(Hypothesis, row),
            tier=CATALOG[row.key].tier,
            sentence=Setting(row.key, row.value).sentence,
            signals=tuple(by_key[row.key]),
        )
        for row in tx.rows(held)
    ]
    return sorted(found, key=lambda each: each.setting)


def has_room(known: Sequence[Hypothesis], key: str) -> bool:
    others = [each for each in known if each.state is PreferenceState.ACTIVE and each.key != key]
    return len(others) < MAX_ACTIVE


def may_activate_alone(known: Sequence[Hypothesis]) -> list[Hypothesis]:
    return [
        each
        for each in known
        if each.ready and each.tier is Tier.STYLE and each.state is PreferenceState.OBSERVED
        if has_room(known, each.key)
    ]


_IN_FORCE = (
    preferences.select()
    .order_by("key")
    .where(
        preferences.c.state == PreferenceState.ACTIVE,
        preferences.c.owner_version == sa.select(owners.owner.c.version).scalar_subquery(),
        ~sa.exists().where(
            preference_scopes.c.workspace == preferences.c.workspace,
            preference_scopes.c.preset == preferences.c.preset,
            preference_scopes.c.paused,
        ),
    )
)


def contribute(tx: Tx, batch: Sequence[Definition]) -> list[Addition | None]:
    lines: dict[tuple[str, str], str] = {}
    workspaces = (each.workspace for each in batch)
    for row in tx.rows_for(_IN_FORCE, preferences.c.workspace, workspaces):
        scope = (row.workspace, row.preset)
        lines[scope] = f"{lines.get(scope, _HEADING)}\n- {Setting(row.key, row.value).sentence}"
    texts = (lines.get((each.workspace, each.preset)) for each in batch)
    return [Addition(id="preferences", text=text) if text else None for text in texts]
