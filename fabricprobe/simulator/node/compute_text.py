"""What the test of arithmetic and memory would print."""

import math
import random

from fabricprobe.model.steps import Step
from fabricprobe.simulator.fabric import Answer, Reply, World
from fabricprobe.simulator.json_text import dumps
from fabricprobe.simulator.node.compute_faults import ComputeFault
from fabricprobe.simulator.node.devices import Device, hung, working

# What a healthy one sustains: TFLOPS, GB/s and MHz.
SPEEDS = {
    "a100": (250, 1750, 1410),
    "h100": (660, 2950, 1500),
    "gb200": (1550, 6900, 1700),
    "mi300x": (590, 3900, 1300),
    "910b": (280, 1250, 1800),
}
SPREAD = 0.04  # each way, between healthy chips at their power limit
CRASH = "CUDA error: unspecified launch failure"


def pytorch(world: World, step: Step) -> Reply:
    position, count, address, _, seconds = step.argv[-7:-2]
    if hung(world, step.host):
        return Reply(ending="timeout")
    found = working(world, step.host)
    device = next((device for device in found if device.address == address), None)
    if not device or device.state.mig:
        found = [device for device in found if not device.state.mig] or found[:1]
        return Reply(1, stderr=f"PyTorch sees {len(found)} of the host's {count} devices\n")
    run: dict[str, object] = {"pytorch": "2.8.0", "position": int(position), "address": address}
    run |= {"model": device.model.name, "matched": device.model.maker != "ascend"}
    started = dumps(run) + "\n"
    planted = [fault.compute for fault in world.faults_on(step.host) if fault.compute]
    own = [fault for fault in planted if fault.index in (device.index, "all")]
    own = [fault for fault in own if not (fault.once and device.loaded_s)]
    cold = [fault for fault in own if device.loaded_s >= fault.after_load_s]
    device.loaded_s += float(seconds)
    hot = [fault for fault in own if device.loaded_s >= fault.after_load_s]
    if any(fault.hangs for fault in hot):
        return Reply(stdout=started, ending="timeout")
    crashed = any(fault.crashes for fault in hot)
    run |= {"error": CRASH} if crashed else _figures(world, device, cold, hot)
    if device.model.maker == "nvidia" and not crashed:
        run["sample"] = _sample(device)
    return Reply(stdout=f"{started}{dumps(run)}\n")


def _sample(device: Device) -> str:
    state = device.state
    reasons = ("hw_thermal_slowdown", "sw_thermal_slowdown", "hw_power_brake_slowdown")
    active = ", ".join("Active" if r in state.throttled else "Not Active" for r in reasons)
    return (
        f"{min(device.model.pcie_generation, state.pcie_generation)}, {state.pcie_width}, {active}"
    )


def _figures(
    world: World, device: Device, cold: list[ComputeFault], hot: list[ComputeFault]
) -> dict[str, object]:
    tflops, gbytes_per_s, mhz = SPEEDS[world.scenario.hardware]
    chance = random.Random(f"{world.scenario.seed} {device.uuid}")
    chip, memory = 1 + chance.uniform(-SPREAD, SPREAD), 1 + chance.uniform(-0.005, 0.005)
    speed = chip * math.prod(fault.speed for fault in hot)
    return {
        "tflops": tflops * speed,
        "cold_tflops": tflops * chip * math.prod(fault.speed for fault in cold),
        "gbytes_per_s": gbytes_per_s * memory * math.prod(fault.memory for fault in hot),
        "wrong": sum(fault.wrong for fault in hot),
        **({} if device.model.maker == "ascend" else {"clock_mhz": round(mhz * speed)}),
    }


ANSWERS: dict[str, Answer] = {"pytorch": pytorch}
