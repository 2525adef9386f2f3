import pytest

from tests.support.automations import provider


@pytest.fixture(autouse=True)
def _with_a_model(configure, model, workspace, tmp_path, monkeypatch):
    configure(f'default_model = "lab:m"\n{provider(model)}')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def applied(cli, wb):
    """Write a recipe, and apply it with nothing edited."""
    return lambda line: wb.apply(cli.json(f"new {line}")["file"])[0]


@pytest.fixture
def after(wb, clock):
    """Let that time pass, and give the run that came of it."""

    def after(duration):
        before = len(wb.history())
        clock.advance(duration)
        wb.drain()
        assert len(wb.history()) == before + 1
        run = wb.result(wb.history()[0].run_id)
        assert run.status == "succeeded", run.diagnostic
        return run

    return after
