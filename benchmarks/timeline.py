"""How long a run would take: the simulated tools' time, plus this machine's for the controller.

Usage: python -m benchmarks.timeline [--visits] [--costs]

The controller's time includes its start, the simulator and the reports, and no transport.
"""

import json
import random
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_SEED = 7000  # clear of the seeds used in development
HEALTHY_SEEDS = 15  # noise decides how many rounds such a run takes, so it gives their median
FABRIC = ("Covering with ib_write_bw", "Covering with ib_read_bw", "Covering gently", "Retesting (")
FABRIC += ("Testing loopbacks", "Loading uplinks", "Loading doubtful links")
RUNS = [
    (64, 0, "accept --level quick"),
    (64, 3, "accept --level quick"),
    (64, 3, "accept"),
    (1024, 3, "accept"),
    (1024, 3, "sweep"),
]


def scenario(folder: Path, nodes: int, fabric: str, bad: int, seed: int = FIRST_SEED) -> Path:
    """Eight rails, with so many cables at half their rate."""
    spots = (divmod(spot, 8) for spot in random.Random(seed).sample(range(nodes * 8), bad))
    faults = [
        {"part": "cable", "node": f"gpu{node + 1:04}", "port": f"mlx5_{rail}", "bandwidth": 0.5}
        for node, rail in spots
    ]
    path = folder / f"{fabric}-{nodes}-{bad}.yaml"
    path.write_text(json.dumps({"nodes": nodes, "fabric": fabric, "seed": seed, "faults": faults}))
    return path


def watch(log: Path) -> None:
    """Runs the command in `sys.argv`, and notes each visit's simulated start and end."""
    from fabricprobe.engine.visits import Visits

    visits, run, clusters = [], Visits.run, {}

    def noted(self, title, steps):
        cluster = clusters.setdefault(self, self.cluster)
        while not hasattr(cluster, "tool_s"):
            cluster = cluster.cluster
        before = cluster.tool_s
        yield from run(self, title, steps)
        visits.append((title, before, cluster.tool_s))

    Visits.run = noted
    try:
        runpy.run_module("fabricprobe", run_name="__main__")
    finally:
        log.write_text(json.dumps(visits))


def measure(
    nodes: int, bad: int, command: str, fabric: str, folder: Path, seed: int
) -> tuple[float, list[str]]:
    """The whole time, and the lines to print."""
    log, planted = folder / "visits.json", scenario(folder, nodes, fabric, bad, seed)
    argv = [sys.executable, "-m", __spec__.name, "--watch", log, *command.split()]
    argv += ["--simulate", planted, "--state", folder, "--out", folder]
    started = time.monotonic()
    subprocess.run(argv, capture_output=True)
    controller_s = time.monotonic() - started
    visits = json.loads(log.read_text())
    traffic_s = json.loads((folder / "result.json").read_text())["timing"]["traffic_s"]
    tool_s = max(end for _, _, end in visits)
    rounds = [(start, end) for title, start, end in visits if title.startswith(FABRIC)]
    # With the readings of the switches between the rounds; no fault here needs a soak.
    rounds_s = rounds[-1][1] - rounds[0][0]
    whole_s = tool_s + controller_s
    row = (
        f"| `{command}` | {nodes:,} | {fabric} | {bad} | {len(visits)} | {tool_s:.1f} s"
        f" | {controller_s:.1f} s | {whole_s:.1f} s | {traffic_s} s"
        f" | {rounds_s / traffic_s:.2f} | {whole_s / traffic_s:.1f} |"
    )
    each = [f"  {start:6.2f} to {end:6.2f} s  {title}" for title, start, end in visits]
    return whole_s, [row, *(each if "--visits" in sys.argv else [])]


def main() -> None:
    print(
        "| command | nodes | fabric | bad cables | visits | tools | controller | together | traffic"
        " | rounds over traffic | all over traffic |\n" + "| --- " * 11 + "|"
    )
    for nodes, bad, command in RUNS:
        for fabric in ("infiniband", "roce"):
            runs = []
            for seed in range(FIRST_SEED, FIRST_SEED + (1 if bad else HEALTHY_SEEDS)):
                with tempfile.TemporaryDirectory() as folder:
                    runs.append(measure(nodes, bad, command, fabric, Path(folder), seed))
            runs.sort()
            print(*runs[len(runs) // 2][1], sep="\n", flush=True)
            if runs[1:]:
                print(f"  the median of {len(runs)}, from {runs[0][0]:.1f} to {runs[-1][0]:.1f} s")


def print_costs() -> None:
    from fabricprobe.simulator.costs import COSTS

    print("| tool | seconds | source |\n| --- | --- | --- |")
    for cost in dict.fromkeys(COSTS.values()):
        names = ", ".join(name for name in COSTS if COSTS[name] == cost)
        print(f"| {names} | {cost.seconds:g} | {cost.source} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--watch"]:
        _, log, *sys.argv[1:] = sys.argv[1:]
        watch(Path(log))
    elif "--costs" in sys.argv:
        print_costs()
    else:
        main()
