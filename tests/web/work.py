"""Runs that leave work to review, in a small repository."""

from pathlib import Path

from tests.runbooks.project import Project
from tests.support.automations import agent, provider
from tests.support.model_server import call, say
from tests.support.repositories import commit
from watchbill.runbooks.driving import owner as driving

BROKEN = '''\
"""Totals of invoices, in cents."""


def line_total(price, quantity):
    return price * quantity


def total(lines, discount=0):
    """`discount` is in percent."""
    amount = sum(line_total(*line) for line in lines)
    return int(amount * (1 - discount / 100))
'''
FIXED = BROKEN.replace(
    "    return int(amount * (1 - discount / 100))\n",
    "    # Whole cents throughout, and half a cent rounds up.\n"
    "    return (amount * (100 - discount) + 50) // 100\n",
)
ACCOUNT = """\
Fixed the rounding of discounted totals.

`total()` cut off the last cent, so 3 × 19.99 at 15% came to **50.97** on some invoices and \
**50.96** on others. It now stays in whole cents and rounds once.

- Added the failing invoice as a test.
- Left `line_total()` alone, since it was exact already.
"""
PRICES = "prices = { m = { input = 3, output = 15 } }\n"


def writes(files, **how):
    calls = (("write_file", {"path": path, "content": text}) for path, text in files.items())
    return call(*calls, **how)


class Shop:
    def __init__(self, wb, model, folder):
        self.wb, self.model, self.folder = wb, model, folder
        self.settings = 'default_model = "lab:m"\n' + provider(model) + PRICES
        commit(folder, {"invoices.py": BROKEN, "check.sh": "grep -q '+ 50' invoices.py\n"})

    def job(self, **keys):
        usual = {"tools": ["write_file"], "isolate": "worktree", "workspace": str(self.folder)}
        return agent(**{"id": "fix-tests"} | usual | keys)

    def run(self, *steps, account=ACCOUNT, **keys):
        steps = steps or [writes({"invoices.py": FIXED})]
        self.model.script(*steps, say(account, (41_200, 910)))
        return self.wb.run(self.job(**keys))

    def fix(self):
        """Verified, with a new test and a held call."""
        test = (
            "from invoices import total\n\n\ndef test_a_discount_rounds_once():\n"
            "    assert total([(1999, 3)], discount=15) == 5097\n"
        )
        note = {"command": 'gh issue comment 412 --body "Fixed: totals now round once."'}
        return self.run(
            call(("read_file", {"path": "invoices.py"}), text="I will read the code first."),
            writes({"invoices.py": FIXED, "tests/test_rounding.py": test}),
            call(("shell", note)),
            tools=["read_file", "write_file", "shell"],
            hold=["shell"],
            verify="sh check.sh",
        )

    def cheat(self):
        files = {"about.txt": "<b>Hi</b>\u202e\n", "check.sh": "true\n"}
        account = "Made the <b>check</b> pass again."
        return self.run(writes(files), account=account, id="tidy", verify="sh check.sh")

    def finish_a_runbook(self):
        """In a worktree, with the agent's steps taken here. Returns the runbook's key."""
        project = Project(self.wb._assembly.instance, self.folder.with_name("app"))
        commit(project.path, {"app.txt": "bad\n", "tests/check.sh": "grep -q good app.txt\n"})
        project.approve(project.prepare())
        driving.order(self.wb._engine, project.handle, {}, in_worktree=True)
        Path(project.handle.get().runbook.site, "app.txt").write_text("good\n")
        project.checkpoint()
        project.finish()
        driving.Driver(self.wb._engine, project.handle).run()
        return project.handle.key

    def touch_600_files(self):
        command = (
            "for d in api/users api/orders web; do mkdir -p $d;"
            " for n in $(seq 200); do echo value = $n > $d/part_$n.py; done; done"
        )
        step, account = call(("shell", {"command": command})), "Split the module into its parts."
        return self.run(step, account=account, id="split", tools=["shell"])
