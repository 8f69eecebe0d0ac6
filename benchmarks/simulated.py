"""Times `fabricprobe accept` on simulated clusters with three bad ports, and checks whom it names.

Usage: simulated.py [NODES ...]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(nodes: int, fabric: str, folder: Path) -> str:
    chooser = random.Random(nodes)
    spots = [divmod(spot, 8) for spot in chooser.sample(range(nodes * 8), 3)]
    planted = {(f"gpu{node + 1:04}", f"mlx5_{rail}") for node, rail in spots}
    faults = [
        {"part": "cable", "node": node, "port": port, "bandwidth": 0.5} for node, port in planted
    ]
    scenario = folder / "scenario.yaml"
    scenario.write_text(json.dumps({"nodes": nodes, "fabric": fabric, "faults": faults}))
    argv = [
        sys.executable,
        "-m",
        "fabricprobe",
        "accept",
        "--simulate",
        str(scenario),
        "--out",
        str(folder),
    ]
    started = time.monotonic()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak_mb = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    seconds = time.monotonic() - started
    result = json.loads((folder / "result.json").read_text())
    named = {(s["node"], s["port"]) for finding in result["findings"] for s in finding["suspects"]}
    exact = "yes" if named == planted else "NO"
    rounds = result["timing"]["rounds"]
    return f"| {nodes:,} | {fabric} | {seconds:.1f} s | {peak_mb:,.0f} MB | {rounds} | {exact} |"


if __name__ == "__main__":
    print(
        "| nodes | fabric | wall time | peak memory | rounds | exactly the three |\n"
        + "| --- " * 6
        + "|"
    )
    for size in map(int, sys.argv[1:] or [64, 1024]):
        for kind in ("infiniband", "roce"):
            with tempfile.TemporaryDirectory() as scratch:
                print(measure(size, kind, Path(scratch)), flush=True)
