from tests.support.bench import bench, runner_loop
from tests.support.hosts import account, runner

__all__ = ["account", "bench", "runner", "runner_loop"]
