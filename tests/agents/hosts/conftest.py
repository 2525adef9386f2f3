from tests.support.hosts import account, host

__all__ = ["account", "host"]
