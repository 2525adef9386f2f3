"""The attestation: which jobs the present start found, and in what state it left each.

Each taking of duty is a start. It raises the generation and clears the attestation, and only the
holder of that generation may write the next.
"""

from collections.abc import Sequence

from pydantic import TypeAdapter

from watchbill.base.digests import digest
from watchbill.base.records import Record
from watchbill.ledger import Tx, duty
from watchbill.recovery.tables import bootstrap

REFUSED = "refused"


class AttestedJob(Record):
    id: str
    state: str
    """`paused`, `preview`, `active` or `refused`."""
    nonce: str
    plan_digest: str | None


class Attestation(Record):
    generation: int
    jobs: tuple[AttestedJob, ...]
    digest: str | None
    """None while the start has attested nothing."""


_JOBS = TypeAdapter(tuple[AttestedJob, ...])


def current(tx: Tx) -> Attestation:
    row = tx.row(bootstrap.select())
    if row is None or row.attestation is None:
        return Attestation(generation=row.generation if row else 0, jobs=(), digest=None)
    jobs = _JOBS.validate_json(row.attestation)
    of_the_set = digest([job.model_dump() for job in jobs])
    return Attestation(generation=row.generation, jobs=jobs, digest=of_the_set)


def start(tx: Tx) -> int:
    """The generation of whoever holds duty, which is raised when they first ask."""
    row, token = tx.row(bootstrap.select()), duty.current(tx).token
    if row and row.duty_token == token:
        return int(row.generation)
    generation: int = row.generation + 1 if row else 1
    tx.execute(bootstrap.delete())
    tx.insert(bootstrap, [{"generation": generation, "duty_token": token}])
    return generation


def write(tx: Tx, generation: int, jobs: Sequence[AttestedJob]) -> None:
    text = _JOBS.dump_json(tuple(sorted(jobs, key=lambda job: job.id))).decode()
    this = bootstrap.update().filter_by(generation=generation)
    tx.execute(this.where(bootstrap.c.attestation.is_distinct_from(text)).values(attestation=text))
