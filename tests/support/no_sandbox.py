"""Where no sandbox can start, as inside another, a test that fails for want of one is skipped.

CI sets SANDBOX_TESTS, and then skips nothing.
"""

import asyncio
import os

import pytest

from watchbill.base.failures import Failed
from watchbill.sandbox import selection

_PROBLEM = pytest.StashKey[str]()
_wanted = []


@pytest.fixture(autouse=True, scope="session")
def _look_for_a_sandbox(request):
    try:
        asyncio.run(selection.proven(in_place=True))
    except Failed as error:
        if "SANDBOX_TESTS" in os.environ or "the self-test could" in str(error):
            raise
        request.config.stash[_PROBLEM] = error.failure.message
        unavailable = selection.unavailable
        selection.unavailable = lambda *words: _wanted.append(words) or unavailable(*words)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and (problem := item.config.stash.get(_PROBLEM, None)):
        is_said = any(
            words in report.longreprtext for words in (selection.UNAVAILABLE, problem[:30])
        )
        if _wanted or is_said:
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], problem)
    if call.when == "teardown":
        _wanted.clear()
    return report
