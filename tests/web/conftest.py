import re

import pytest
from starlette.testclient import TestClient

from watchbill.web.credentials import Credentials, Role
from watchbill.web.site import build

ADDRESS = "http://127.0.0.1:8642"


class Callers:
    """Clients of one console, which is called in this process."""

    def __init__(self, wb):
        self._instance = wb._assembly.instance
        self._site = build(wb._assembly)

    @property
    def credentials(self):
        return Credentials.current(self._instance)

    def stranger(self, address=ADDRESS, **options):
        return TestClient(self._site, address, **options)

    def bearer(self, role="owner"):
        token = self.credentials.token(Role(role))
        return self.stranger(headers={"authorization": f"Bearer {token}"})

    def browser(self, address=ADDRESS):
        """Signed in, with the value that its pages' forms carry as `csrf`."""
        client = self.stranger(address)
        page = client.get("/sign-in", params={"ticket": self.credentials.ticket()})
        client.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        return client


@pytest.fixture
def callers(wb, workspace):
    return Callers(wb)


@pytest.fixture
def api(callers):
    client = callers.bearer()
    client.base_url = f"{ADDRESS}/api/v1"
    return client
