import pytest

from watchbill.automations.operations import triggers


@pytest.fixture
def payloads(wb, workspace):
    """What the routine `work` has been given, in order."""
    given = []

    @wb.routine("work")
    def work(run):
        given.append(run.payload)
        return run.payload

    return given


@pytest.fixture
def send(wb):
    return lambda payload="", to="job": triggers.on_event(wb._engine, to, payload, None)
