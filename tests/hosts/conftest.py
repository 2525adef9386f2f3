from tests.support.bench import bench, runner_loop
from tests.support.hosts import account, host

__all__ = ["account", "bench", "host", "runner_loop"]
