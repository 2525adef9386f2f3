"""The `local:` provider: models that Watchbill downloads, serves on loopback and stops."""

from watchbill.agents.local.models import Endpoint, LocalModels
from watchbill.agents.local.names import DEFAULT_MODEL, check_name

__all__ = ["DEFAULT_MODEL", "Endpoint", "LocalModels", "check_name"]
