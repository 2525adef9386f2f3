"""A new virtual environment with a copy of Watchbill, less any folders that are named."""

import json
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import watchbill


class Environment:
    def __init__(self, folder, without=()):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        left_out = shutil.ignore_patterns(*without)
        shutil.copytree(Path(watchbill.__file__).parent, self.site / "watchbill", ignore=left_out)
        # The libraries are borrowed. A path that is added this way brings no editable install.
        (self.site / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    def install(self, wheel):
        pip = [self.bin / "python", "-m", "pip"]
        options = ["--quiet", "--no-index", "--no-compile", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", *options, wheel], check=True)

    def run(self, program, *arguments, code=0):
        done = subprocess.run([self.bin / program, *arguments], capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    def json(self, *command, code=0):
        return json.loads(self.run(*command, "--json", code=code))

    def watchbill(self, *arguments, code=0):
        return self.json("python", "-m", "watchbill", *arguments, code=code)
