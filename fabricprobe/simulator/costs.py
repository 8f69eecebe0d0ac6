"""How long each tool would take. `python -m benchmarks.timeline --costs` prints the table.

"Measured" is on a virtual machine with no RDMA card and no GPU, so it leaves out their firmware.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fabricprobe.model.steps import Output, Step
from fabricprobe.simulator.fabric import Switch, World


class Cost(NamedTuple):
    seconds: float
    source: str


CLOCK = "perftest's source: 0.22 s for each calibration of its clock"
SET_UP = "0.05 s assumed for queue pairs"
MAD = "a user's timing of perfquery, on netdata's tracker"
PORTS = "infiniband-exporter's tracker: 3 s for ibqueryerrors, 60 switches and 900 hosts"
COSTS = {
    "login": Cost(0.3, "assumed; once, for all hosts together"),
    "visit": Cost(0.01, "assumed: a round trip to every host"),
    "any other command": Cost(0.03, "measured: 1 to 27 ms"),
    "lspci, for each device": Cost(0.01, "measured"),
    "ib_write_bw": Cost(1.27, f"{CLOCK}, and a sleep of 1 s once connected; {SET_UP}"),
    "ib_read_bw": Cost(0.27, f"{CLOCK}; {SET_UP}"),
    "ib_write_lat": Cost(0.49, f"{CLOCK}, made twice; {SET_UP}"),
    "perftest, to open a GPU": Cost(1, "assumed"),
    "rping": Cost(0.05, "assumed"),
    "qperf": Cost(1.05, f"it is asked to run for 1 s; {SET_UP}"),
    "infiniband-diags, for each start": Cost(0.09, MAD),
    "infiniband-diags, for each port or 64 routes": Cost(0.001, PORTS),
    "mlxlink": Cost(1, "assumed"),
    "a command on an Ethernet switch": Cost(0.5, "assumed"),
    "workload": Cost(0.3, "assumed: it starts nvidia-smi"),
    **dict.fromkeys(("nvidia-smi", "amd-smi", "npu-smi", "hccn_tool"), Cost(1, "assumed")),
    "dcgmi -r 1": Cost(3, "assumed: its manual says 'seconds'"),
    "dcgmi -r 2": Cost(120, "its manual"),
    "dcgmi -r 3": Cost(900, "its manual"),
    "dcgmi -r 4": Cost(3600, "assumed"),
    "pytorch": Cost(8, "assumed: the import, and opening the device"),
    **dict.fromkeys(("all_reduce_perf", "all_reduce_test"), Cost(12, "assumed: start and run")),
    "mpi-ring": Cost(1, "assumed: mpirun's logins"),
}
SECONDS = {name: cost.seconds for name, cost in COSTS.items()}
SWITCHES_AT_ONCE = 128  # as the real controller asks them
START_S = SECONDS["infiniband-diags, for each start"]
PORT_S = SECONDS["infiniband-diags, for each port or 64 routes"]


def visit_s(world: World, steps: Iterable[Step]) -> float:
    """Hosts run their steps together, and a switch one after another."""
    longest, lines = 0.0, Counter[str]()
    for step in steps:
        if step.on_switch:
            lines[step.host] += 1
        elif not step.listen:
            longest = max(longest, _step_s(world, step))
    turns = max([math.ceil(lines.total() / SWITCHES_AT_ONCE), *lines.values()])
    login_s = 0 if world.clock_s else SECONDS["login"]
    on_switches_s = turns * SECONDS["a command on an Ethernet switch"]
    return login_s + SECONDS["visit"] + max(longest, on_switches_s)


def waited_s(failed: Output) -> float:
    if failed.ending == "timeout":
        return failed.step.timeout_s
    return float(option(failed.step, "-w") or 0) if failed.step.tool == "ping" else 0


def option(step: Step, flag: str) -> str:
    return step.argv[step.argv.index(flag) + 1] if flag in step.argv else ""


def _step_s(world: World, step: Step) -> float:
    if step.claim or step.argv[3:4] in (("installed",), ("gpu-flags",)):
        return SECONDS["any other command"]
    work = WORK.get(step.tool)
    if step.tool not in SECONDS and not work:
        return SECONDS["any other command"]
    return SECONDS.get(step.tool, 0) + (work(world, step) if work else 0)


def _bandwidth(_: World, step: Step) -> float:
    on_gpu = any(word.startswith("--use_") for word in step.argv[-4:])
    return int(option(step, "-D") or 0) + on_gpu * SECONDS["perftest, to open a GPU"]


def _switches(world: World, step: Step) -> list[Switch]:
    """Those of the subnet that it asks."""
    device = step.argv[4] if step.argv[0] == "sh" else option(step, "-C")
    card = world.card(step.host, device) if step.host in world.nodes else None
    plane = card and world.manageable and world.plane_of(card)
    return plane.switches if plane else []


def _scan(world: World, step: Step) -> float:
    return START_S + PORT_S * sum(len(switch.sockets) for switch in _switches(world, step))


def _routes(world: World, step: Step) -> float:
    switches = _switches(world, step)
    lids = len(world.planes[switches[0].plane].by_lid) if switches else 0
    return len(step.argv[6:]) * (START_S + PORT_S * math.ceil(lids / 64))


def _bytes(_: World, step: Step) -> float:
    return sum(START_S + PORT_S * len(ports.split(",")) for ports in step.argv[6:])


WORK: dict[str, Callable[[World, Step], float]] = {
    "ib_write_bw": _bandwidth,
    "ib_read_bw": _bandwidth,
    "lspci": lambda _, step: len(step.argv[4:]) * SECONDS["lspci, for each device"],
    **dict.fromkeys(("sminfo", "ibping"), lambda _, __: START_S),
    **dict.fromkeys(("ibnetdiscover", "iblinkinfo", "ibqueryerrors"), _scan),
    "ibroute": _routes,
    "perfquery": _bytes,
    "dcgmi": lambda _, step: SECONDS[f"dcgmi -r {step.argv[4]}"],
    "pytorch": lambda _, step: float(step.argv[-3]),
    "mpi-ring": lambda _, step: float(step.argv[-3]),
}
