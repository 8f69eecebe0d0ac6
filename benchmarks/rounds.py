"""Counts, over many seeds, how often three bad ports are named exactly and in how many rounds.

Usage: python -m benchmarks.rounds [SEEDS]
"""

import sys
from collections import Counter

from tests.support import blamed, places, simulate, three_bad_ports

FIRST_SEED = 1000  # clear of the seeds that the tests use

seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 100))
print("| nodes | fabric | exactly the three | runs by rounds | healthy runs that pass |")
print("| --- " * 5 + "|")
for nodes in (9, 37, 64):
    for fabric in ("infiniband", "roce"):
        exact, passes, rounds = 0, 0, Counter()
        for seed in seeds:
            faults = three_bad_ports(nodes, seed)
            result = simulate(nodes=nodes, fabric=fabric, seed=seed, faults=faults)
            exact += blamed(result) == places(faults)
            rounds[result.timing.rounds] += 1
            passes += simulate(nodes=nodes, fabric=fabric, seed=seed).verdict == "pass"
        spread = ", ".join(f"{runs} in {count}" for count, runs in sorted(rounds.items()))
        print(f"| {nodes} | {fabric} | {exact} | {spread} | {passes} |", flush=True)
