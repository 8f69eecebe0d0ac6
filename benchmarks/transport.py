"""The controller's own cost of carrying a round of flows to real runners, on this machine.

Usage: python -m benchmarks.transport [HOSTS]

Each host is a runner on a local pipe, with eight servers and eight clients that only print.
"""

import sys
import time
from contextlib import closing
from statistics import median

from fabricprobe.inventory.cluster import Tools
from fabricprobe.inventory.profile import load_profile
from fabricprobe.model.steps import Listen, Step
from fabricprobe.remote.cluster import RealCluster
from fabricprobe.remote.pipes import local

RAILS, ROUNDS = 8, 3
TABLE = "-" * 1500  # as long as perftest's
SERVER = ("sh", "-c", 'echo "ready $0"; exec sleep 600', TABLE)


def flows(hosts: list[str]) -> list[Step]:
    steps = []
    for _ in range(RAILS):
        for index, host in enumerate(hosts):
            server = Step(hosts[index - 1], "sh", SERVER, 600, listen=Listen(18515, "ready"))
            steps += [server, Step(host, "echo", ("echo", TABLE), 600, server=server)]
    return steps


def main() -> None:
    hosts = [f"host{number}" for number in range(int(sys.argv[1]) if sys.argv[1:] else 512)]
    # The hosts' work is done on the controller's processors here, so they answer late.
    deadlines = load_profile().deadlines.model_copy(update={"connect_s": 120, "silence_s": 120})
    costs = []
    with closing(RealCluster(local, Tools(python=[sys.executable]), deadlines)) as cluster:
        for _ in range(1 + ROUNDS):
            steps, before = flows(hosts), time.process_time()
            if problems := [output.problem for output in cluster.run(steps) if output.problem]:
                sys.exit(problems[0])
            costs.append(time.process_time() - before)
    cpu_s = median(costs[1:])  # the first has the logins
    print(f"{len(steps):,} commands on {len(hosts):,} hosts: {cpu_s:.2f} s of processor time")


if __name__ == "__main__":
    main()
