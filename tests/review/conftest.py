import pytest

from tests.support.automations import agent, provider
from tests.support.hosts import HOSTS, Runner, account
from tests.support.model_server import call, say
from tests.support.repositories import commit

__all__ = ["account"]

BROKEN = "echo $(($1 - $2))\n"
FIXED = "echo $(($1 + $2))\n"
PROJECT = {
    ".gitignore": "build/\n*.local\n",
    "add.sh": BROKEN,
    "check.sh": '[ "$(sh add.sh 2 2)" = 4 ] && [ ! -e forbidden ]\n',
    "notes.txt": "one\ntwo\nthree\nfour\nfive\nsix\n",
}
ACCOUNT = "## Summary\nFixed the sign in `add.sh`. It subtracted."


@pytest.fixture(autouse=True)
def _own_folders(monkeypatch, tmp_path):
    """Git finds no settings or logins but the test's."""
    (tmp_path / "owner").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "owner"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.fixture
def repo(workspace, configure, model):
    configure(provider(model))
    commit(workspace, PROJECT)
    return workspace


@pytest.fixture(params=["builtin", *(pytest.param(n, marks=pytest.mark.hosts) for n in HOSTS)])
def runner_of(request, repo, account, configure, model):
    """Each of the four runners in turn, as that of a job that names no model."""
    host = HOSTS.get(request.param)
    configure(host.config(model.url) if host else f'default_model = "lab:m"\n{provider(model)}')
    return Runner(host)


def job(**keys):
    return agent(**{"tools": ["write_file", "shell"], "isolate": "worktree"} | keys)


def writes(files):
    return call(*(("write_file", {"path": path, "content": text}) for path, text in files.items()))


@pytest.fixture
def fix(wb, repo, model):
    """Have an agent write those files, or run that command."""

    def run(doing=None, **keys):
        is_command = isinstance(doing, str)
        first = call(("shell", {"command": doing})) if is_command else None
        model.script(first or writes(doing or {"add.sh": FIXED}), say(ACCOUNT))
        return wb.run(job(**({} if is_command else {"tools": ["write_file"]}) | keys))

    return run


class Crash(BaseException):
    """Stands for a kill: nothing in the product catches it."""


def crash_after(monkeypatch, owner, name):
    real = getattr(owner, name)

    def once(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        real(*arguments, **options)
        raise Crash

    monkeypatch.setattr(owner, name, once)
