"""Auditing the authority that `config.toml` holds, which changes outside any command."""

from collections.abc import Sequence

import sqlalchemy as sa

from watchbill.base.digests import digest
from watchbill.base.phrases import count
from watchbill.config import Config
from watchbill.ledger import Tx
from watchbill.ledger.schema import metadata
from watchbill.policy import audit

audited_settings = sa.Table(
    "audited_settings", metadata, sa.Column("digest", sa.Text, primary_key=True)
)

_AUTHORITY = {
    *("rules", "budgets", "allow_unbudgeted", "proposals", "channels", "approvals_to"),
    *("goals", "recovery"),
}


def audit_changes(tx: Tx, config: Config, keys: Sequence[str] = ()) -> None:
    """Record a change: of these `keys`, or of the rules, budgets or channels last in force."""
    in_force = digest(config.model_dump(mode="json", include=_AUTHORITY))
    if tx.value(audited_settings.select()) == in_force and not keys:
        return
    tx.execute(audited_settings.delete())
    tx.insert(audited_settings, [{"digest": in_force}])
    budgets = (f"{name}: {budget}" for name, budget in sorted(config.budgets.items()))
    detail = "; ".join([f"hash {in_force[:12]}", count(len(config.rules), "rule"), *budgets])
    if keys:
        detail = f"changed {', '.join(keys)}; {detail}"
    audit.record(tx, [audit.Event(audit.OWNER, "configure", "config.toml", "done", detail)])
