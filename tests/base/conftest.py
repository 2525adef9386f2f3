from tests.support.bench import bench, runner_loop

__all__ = ["bench", "runner_loop"]
