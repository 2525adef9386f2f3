import argparse
import math

from benchmarks.scheduler import agents, peers, scale, startup

MEASURES = {
    measure.__name__: measure
    for measure in (
        peers.throughput,
        peers.lateness,
        peers.idle,
        scale.scale,
        agents.agent_overhead,
        agents.agent_load,
        startup.startup,
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduler")
parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
parser.add_argument("--fraction", type=float, default=1, help="shrink every size, for a quick look")
options = parser.parse_args()
for name in options.only:
    MEASURES[name](lambda full: math.ceil(full * options.fraction))
    print()
