"""A repository with a failing test and an approved runbook, and what a driven agent does there."""

from datetime import timedelta

from tests.runbooks.project import Project, git
from tests.support.model_server import call
from watchbill.automations.runs import tasks

FIX = "echo good > app.txt"


class Driven(Project):
    """The owner's steps go through the command, on the real clock."""

    def __init__(self, instance, path, cli, prefix="mcp__runbooks__"):
        super().__init__(instance, path)
        self.cli = cli
        self.prefix = prefix
        self.write("app.txt", "bad\n")
        git(path, "add", ".")
        git(path, "commit", "-m", "Start")
        self.approve(self.prepare())

    def drive(self, options="", code=1):
        return self.cli.json(f"runbook drive job {options}", code=code)

    @property
    def status(self):
        return self.cli.json("runbook status job")

    @property
    def turns(self):
        """How each ended, oldest first."""
        runs = reversed(self.cli.json("history"))
        return [f"{run['status']} {(run['diagnostic'] or {}).get('code')}" for run in runs]

    @property
    def inbox(self):
        return [message["title"] for message in reversed(self.cli.json("inbox"))]

    def live_runs(self):
        with self.instance.ledger.read() as tx:
            return tasks.where(tx)

    def expire_leases(self):
        """In place of waiting for that, since another process has no clock that a test can move."""
        with self.instance.ledger.write() as tx:
            tasks.renew(tx, tasks.where(tx), timedelta())

    def tool(self, name, **arguments):
        return f"{self.prefix}runbook_{name}", {"run_id": "job", **arguments}

    def asks(self):
        options = [{"id": "good", "summary": "Write good."}, {"id": "fine", "summary": "Be fine."}]
        question = {"reason": "Two words fit.", "question": "Which word?", "options": options}
        return self.tool("request_instruction", **question)

    def checkpoints(self):
        return call(self.tool("checkpoint", milestone="M1", outcome="Fixed."))

    def finishes(self):
        return call(self.tool("finish", summary="It is good now."))


def shell(command):
    return call(("shell", {"command": command}))
