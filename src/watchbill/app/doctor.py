"""`doctor`: the health report, and then the set-up, as the daemon would find it."""

import os
import shlex
from collections.abc import Iterator, Set
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from watchbill.app import (
    automatic_backups,
    backups,
    console,
    growth,
    health,
    pinned_workflows,
    sandbox_checks,
)
from watchbill.app.assembly import Assembly, assemble
from watchbill.app.health import Health
from watchbill.automations.definitions import applied, file_links
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.file_links import FileState
from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.definitions.resolve import has_drifted
from watchbill.automations.events import sources
from watchbill.automations.operations import heartbeat
from watchbill.automations.states import SourceKind
from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, Refused, WatchbillError
from watchbill.base.failures import Failed
from watchbill.base.findings import MAX_OF_A_KIND, Finding
from watchbill.base.home import SQLITE, Home
from watchbill.base.phrases import count
from watchbill.base.secrets import Secrets, names_in_file
from watchbill.config import Config, LiveConfig
from watchbill.config.delivery import INBOX
from watchbill.delivery import routes
from watchbill.fleet import checks as fleet_checks
from watchbill.install.hosts import health as plugin_health
from watchbill.instance import NO_LEDGER_YET, Instance
from watchbill.ledger import Ledger, LedgerUnavailable, duty, sqlite
from watchbill.ledger.copies import damage
from watchbill.ledger.migrate import migrate
from watchbill.policy import halt, owners

_QUICK_CHECK_FROM_BYTES = 256 * 1024 * 1024
"""A larger ledger gets its thorough check from the daemon, with each backup."""
_APPLY_AGAIN = "Apply it again (`watchbill apply FILE`), or have it proposed again."
_FILES_COMPARED = 200
_FILE_DRIFTS = {
    FileState.CHANGED: "has been edited since it was applied. The automation still runs as it was",
    FileState.OUTDATED: "lacks a later change to the automation, which applying it would undo",
}


def examine_home() -> Health:
    """Open the home and examine it. An error of the ledger's also says how Temporal stands."""
    home = Home.find()
    home.create()
    if home.last_location() in (None, SQLITE) and (found := list(_damage(home))):
        return _without_ledger(home).adding(found)
    try:
        with closing(assemble(Instance.open(forgiving=True, create=False))) as assembly:
            return _examine(assembly)
    except LedgerUnavailable as error:
        remedy = "\n".join([error.remedy, *_temporal_in_words(home)])
        raise LedgerUnavailable(error.code, error.message, remedy) from error
    except Refused as error:
        if error.code != NO_LEDGER_YET:
            raise
        return _without_ledger(home)


def examine(assembly: Assembly) -> Health:
    return _examine(assembly).adding(of_ledger(assembly.instance))


def of_ledger(instance: Instance) -> list[Finding]:
    return list(_damage(instance.home)) if instance.ledger.file else []


def _examine(assembly: Assembly) -> Health:
    with assembly.instance.ledger.read() as tx:
        report = health.report(tx).but(ledger=growth.measure(tx))
    if assembly.instance.config.latest().database is None:
        report = report.but(sqlite=sqlite.library())
    return report.adding(of_setup(assembly))


def of_setup(assembly: Assembly) -> list[Finding]:
    instance, home = assembly.instance, assembly.instance.home
    try:
        setup = list(_setup(assembly))
    except BadInput as error:  # config.toml or secrets.env, on which the other checks depend.
        setup = [Finding(code=error.code, message=error.message, remedy=_remedy(error))]
    setup += [*plugin_health.findings(home), *console.findings(home), *_permissions(home)]
    return [*setup, *automatic_backups.findings(home), *_unrecorded_halt(instance)]


def _without_ledger(home: Home) -> Health:
    """The set-up alone, as on a worker. A blank ledger stands in, and nothing of it is kept."""
    config = LiveConfig(home, forgiving=True)
    with TemporaryDirectory() as folder:
        blank = Ledger(
            Path(folder, "ledger.db"), lock_timeout=config.latest().scheduler.lock_timeout
        )
        with closing(assemble(Instance(home, config, blank, Clock()))) as assembly:
            migrate(blank)
            report = _examine(assembly)
    is_new = not (config.latest().temporal or home.has_had_a_ledger())
    moot = {backups.DAMAGED} if is_new else {backups.DAMAGED, "no-daemon"}
    kept = [finding for finding in report.findings if finding.code not in moot]
    return report.model_copy(update={"findings": (), "ledger": None}).adding(kept)


def _damage(home: Home) -> Iterator[Finding]:
    size = home.ledger_file.stat().st_size if home.ledger_file.exists() else 0
    if size and (fault := damage(home.ledger_file, thorough=size < _QUICK_CHECK_FROM_BYTES)):
        error = backups.damaged(home, fault)
        yield Finding(code=error.code, message=error.message, remedy=error.remedy)


def _unrecorded_halt(instance: Instance) -> Iterator[Finding]:
    if halt.requested(instance.home) is not None:
        holder = instance.ledger.lock_holder()
        locked = f" The ledger is locked by {holder}." if holder else ""
        yield Finding(
            code="halt-unrecorded",
            message=f"This machine is halted, but the halt is not in the ledger yet.{locked}",
            remedy="Run `watchbill halt` again, or `watchbill unhalt`.",
        )


def _temporal_in_words(home: Home) -> list[str]:
    config = LiveConfig(home, forgiving=True).latest()
    if config.temporal is None:
        return []
    queues = {preset.queue for preset in config.presets.values() if preset.queue}
    problems = fleet_checks.of_temporal(config, home, queues)
    lines = [f"Also [{each.code}]: {each.message} {each.remedy}" for each in problems]
    return lines or ["Temporal answers."]


def _setup(assembly: Assembly) -> Iterator[Finding]:
    instance = assembly.instance
    config = instance.config.load()
    with instance.ledger.read() as tx:
        held = duty.current(tx)
        setups = applied.one_of_each_setup(tx)
        with_webhooks = sources.listening(tx, SourceKind.WEBHOOK)
    users: dict[str, str] = {}
    for automation in setups:
        if definition := automation.definition:
            for code, problem, remedy in _faults(definition, config, instance.ledger):
                message = f"{_with_those_alike(instance.ledger, automation)}: {problem}"
                yield Finding(code=code, subject=definition.id, message=message, remedy=remedy)
            agent = None if definition.queue else definition.agent  # Workers hold their own keys.
            if agent and (variable := agent.model.api_key_env):
                users.setdefault(variable, definition.id)
    for job in with_webhooks:
        if job.on and job.on.webhook:
            users.setdefault(job.on.webhook.secret_env, job.id)
    for name, channel in config.channels.items():
        if variable := channel.secret_env or channel.apprise_env:
            users.setdefault(variable, f"the channel {name}")
    yield from _keys(users, instance.home, held.variables if held.is_alive(tx.now) else None)
    yield from islice(_drifted_files(instance.ledger), MAX_OF_A_KIND)
    yield from _heartbeat(assembly)
    yield from pinned_workflows.findings(instance)
    yield from sandbox_checks.examine(instance, config)
    yield from fleet_checks.examine(instance)


def _drifted_files(ledger: Ledger) -> Iterator[Finding]:
    with ledger.read() as tx:
        links = file_links.of_newest_files(tx, _FILES_COMPARED)
    for name, link in sorted(links.items()):
        if problem := _FILE_DRIFTS.get(link.state):
            command = f"watchbill apply {shlex.quote(link.path)} --dry-run"
            yield Finding(
                code="file-differs",
                subject=name,
                message=f"{name}: its file, {link.path}, {problem}.",
                remedy=f"Run `{command}` to see the difference.",
                needs_owner=False,
            )


def _with_those_alike(ledger: Ledger, automation: applied.Automation) -> str:
    with ledger.read() as tx:
        others = applied.count_alike(tx, automation) - 1
    return f"{automation.id} and {count(others, 'other')}" if others > 0 else automation.id


def _faults(
    definition: Definition, config: Config, ledger: Ledger
) -> Iterator[tuple[str, str, str]]:
    """The code, the problem and the remedy of each."""
    if has_drifted(definition, config):
        problem = "its preset or model has changed since it was applied. It still runs as it was."
        yield "drift", problem, _APPLY_AGAIN
    with ledger.read() as tx:
        owner, both = owners.current(tx), (definition.route, definition.notice_route)
        gone = [each for each in both if not routes.is_usable(tx, each, config, owner)]
    if gone:
        name, remedy = gone[0].channel, _APPLY_AGAIN
        if name != INBOX and name not in config.channels:
            remedy = f"Put [channels.{name}] back in config.toml, or apply it with another channel."
        elif not routes.is_for_former_owner(gone[0], config, owner):
            remedy = f"To use the new address: watchbill deliveries retry --channel {name}"
        yield (
            "route-gone",
            "its owner or channel has changed, so its messages are not sent.",
            remedy,
        )
    if not os.path.isdir(definition.workspace):  # noqa: PTH112 - Path's raises when denied.
        problem = f"its workspace, {definition.workspace}, is gone."
        yield "missing-workspace", problem, "Put it back, or apply it with another."
    try:
        funding_for(definition, config)
    except Failed as error:
        yield error.failure.code, error.failure.message, error.failure.remedy


def _keys(users: dict[str, str], home: Home, daemon_has: Set[str] | None) -> Iterator[Finding]:
    """`daemon_has` is None when no daemon is alive."""
    in_file, here = names_in_file(home), Secrets.load(home)
    for variable, user in users.items():
        if variable in in_file or variable in (daemon_has or ()):
            continue
        if not here.get(variable):
            code, problem = "missing-key", "is not set"
        elif daemon_has is not None:
            code, problem = "daemon-lacks-key", "is set in this shell, but not for the daemon"
        else:
            code, problem = "key-in-shell-only", "is set in this shell, which a service won't see"
        yield Finding(
            code=code,
            subject=variable,
            message=f"{variable}, which {user} needs, {problem}.",
            remedy=f"Add the line {variable}=... to {home.secrets_file}. No restart is needed.",
            needs_owner=code != "key-in-shell-only",
        )


def _heartbeat(assembly: Assembly) -> Iterator[Finding]:
    try:
        heartbeat.wanted(assembly.engine)
    except WatchbillError as error:
        message = f"The heartbeat is paused. {error.message}"
        yield Finding(code="heartbeat", subject="heartbeat", message=message, remedy=_remedy(error))


def _permissions(home: Home) -> Iterator[Finding]:
    """The folder shields what is in it, so a file's own mode matters only once that is open."""
    files = (home.secrets_file, home.ledger_file, home.config_file)
    shielded = not _is_open_to_others(home.path)
    for path in chain([home.path], filter(Path.exists, files)):
        if _is_open_to_others(path) and not (shielded and path == home.config_file):
            yield Finding(
                code="permissions",
                message=f"Other users of this machine have permissions on {path}.",
                remedy=f"Run: chmod {'700' if path.is_dir() else '600'} {shlex.quote(str(path))}",
                needs_owner=not shielded,
            )


def _is_open_to_others(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o077)


def _remedy(error: WatchbillError) -> str:
    return "Fix that file." if error.code == "invalid-input" else error.remedy
