"""An owner at the command line, with a scripted model and a daemon that runs when it is told to."""

from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from tests.support.automations import agent, provider
from tests.support.model_server import asked_in
from watchbill import Watchbill
from watchbill.app.assembly import assemble
from watchbill.config import LiveConfig
from watchbill.instance import Instance


class Owner:
    def __init__(self, cli, wb, home, clock, model):
        self.cli = cli
        self.wb = wb
        self.home = home
        self.clock = clock
        self.model = model

    def run(self, id="job", verdict=None, comment=""):
        run_id = self.wb.run(id).run_id
        if verdict:
            self.wb.verdict(run_id, verdict, comment=comment)
        return run_id

    def judge(self, *verdicts, id="job"):
        return [self.run(id, verdict) for verdict in verdicts]

    def apply(self, automation=None):
        """Apply an automation that runs only when it is asked to."""
        automation = automation or agent()
        self.wb.apply(automation)
        self.wb.pause(automation["id"])

    def advise(self, advice="Name the host."):
        """Have `job` miss five times, and approve advice for it. Returns the rule's id."""
        self.judge(*["not-achieved"] * 5)
        self.cli("approve", self.cli.json("guidance advise job", advice)["id"])
        return self.cli.json("guidance list")[-1]["id"]

    def later(self, duration=None):
        """Let time pass, and have a newly started daemon do all that is due."""
        if duration:
            self.clock.advance(duration)
        with Watchbill(self.home.path, clock=self.clock) as daemon:
            daemon.drain()

    def assembled(self):
        return closing(assemble(Instance.open(self.home.path, self.clock)))

    def configure(self, text):
        """Add to the end of config.toml."""
        self.edit_config(None, f"\n{text}\n")

    def edit_config(self, old, new):
        text = self.home.config_file.read_text()
        assert old is None or old in text
        draft = self.home.path / "config.draft"
        draft.write_text(text + new if old is None else text.replace(old, new))
        draft.replace(self.home.config_file)

    def sql(self, statement):
        with self.wb._ledger.write() as tx:
            result = tx.execute(sa.text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None

    def refusal(self, line, *more, code=1):
        return self.cli.json(line, *more, code=code)["error"]["code"]

    def titles(self):
        return [message.title for message in self.wb.inbox(limit=1000)]

    def findings(self):
        return {finding.code for finding in self.wb.health().findings}

    @property
    def last_prompt(self):
        return asked_in(self.model.requests[-1].prompt)


@pytest.fixture
def owner(cli, instance, configure, clock, model, workspace, monkeypatch):
    """Commands get the test's clock."""
    home = instance.home
    monkeypatch.setattr(clock, "wait", lambda event, seconds: event.wait(min(seconds, 0.1)))
    monkeypatch.setattr(
        Instance, "open", lambda *_, **__: replace(instance, config=LiveConfig(home))
    )
    configure(provider(model))
    with Watchbill() as watchbill:
        yield Owner(cli, watchbill, home, clock, model)
