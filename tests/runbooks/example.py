"""The runbook in examples/, and the work that an agent would do for it."""

import shutil
from pathlib import Path

from tests.runbooks.project import git

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/runbook"
DRAFT = (EXAMPLE / "DRAFT.md").read_text()

ROWS = """
def rows():
    return [("item", "count"), *STOCK]
"""
EXPORT = """
def export():
    import csv, io
    text = io.StringIO()
    csv.writer(text).writerows(rows())
    return text.getvalue()
"""


def check_out(folder):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")


def implement(folder, code):
    with (folder / "stock.py").open("a") as file:
        file.write(code)
