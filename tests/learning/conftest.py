from tests.learning.owner import owner

__all__ = ["owner"]
