"""Answers steps as real hosts would, on a virtual clock."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fabricprobe.inventory.files import read_yaml, validated
from fabricprobe.model.lanes import give_way
from fabricprobe.model.steps import Ending, Output, Step
from fabricprobe.simulator import (
    ethernet_text,
    host_text,
    infiniband_text,
    optics_text,
    reach_text,
    traffic_text,
)
from fabricprobe.simulator.building import build
from fabricprobe.simulator.costs import option, visit_s, waited_s
from fabricprobe.simulator.hardware import Card
from fabricprobe.simulator.network import Transfer
from fabricprobe.simulator.node import (
    accelerators_text,
    collectives_text,
    compute_text,
    gpu_memory,
    kernel_log_text,
    other_makers_text,
    settings_text,
    spikes_text,
)
from fabricprobe.simulator.scenario import Scenario

ROCE_V2_IPV4_GID = "3"
TEXTS = (
    optics_text,
    infiniband_text,
    ethernet_text,
    reach_text,
    accelerators_text,
    kernel_log_text,
    settings_text,
    collectives_text,
    spikes_text,
    compute_text,
    other_makers_text,
)
ANSWERS = {
    tool: [text.ANSWERS[tool] for text in TEXTS if tool in text.ANSWERS]
    for tool in {tool for text in TEXTS for tool in text.ANSWERS}
}
TIMED_OUT = "ssh: connect to port 22: Connection timed out"


class SimulatedCluster:
    def __init__(self, scenario: Scenario) -> None:
        self.hosts = scenario.hosts
        self.world = build(scenario)
        self.plan = self.world.plan
        self._scenario, self._nodes, self._network = scenario, self.world.nodes, self.world.network
        self._offered = self.world.switches if scenario.ethernet and scenario.switch_access else {}
        self._by_name = {
            (node.name, c.name): c for node in self._nodes.values() for c in node.cards
        }
        self._late_until_s = 0.0
        self._due_s: list[float] = []  # when each visit under way will end
        self._by_address = {c.address: c for node in self._nodes.values() for c in node.cards}

    @classmethod
    def from_file(cls, path: Path) -> "SimulatedCluster":
        return cls(validated(Scenario, read_yaml(path), path))

    @property
    def inventory(self) -> dict[str, Any]:
        """The inventory's keys that such a site would fill in."""
        switches = {name: {"os": switch.os} for name, switch in self._offered.items()}
        return {"switches": switches} if switches else {}

    def close(self) -> None:
        """There is nothing to release."""

    @property
    def tool_s(self) -> float:
        """What the tools would have taken so far."""
        return max(self.world.clock_s, self._late_until_s)

    def run(self, steps: Sequence[Step]) -> Iterator[Output]:
        """A wait for a deadline is known only afterwards, so the next visit starts that late."""
        started_s = self.tool_s
        due_s = started_s + visit_s(self.world, steps)
        self._due_s.append(due_s)
        try:
            give_way()
            while min(self._due_s) < due_s:
                give_way()
        finally:
            self._due_s.remove(due_s)
        self._network.weather.advance(max(0, due_s - self.world.clock_s))
        for output in self._answers(steps):
            if output.status or output.ending == "timeout":
                self._late_until_s = max(self._late_until_s, started_s + waited_s(output))
            yield output

    def _answers(self, steps: Sequence[Step]) -> Iterator[Output]:
        timed = (step for step in steps if step.server and step.tool in traffic_text.TITLES)
        seconds = max((int(option(step, "-D") or 0) for step in timed), default=0)
        transfers: dict[Step, Transfer] = {}
        for step in steps:
            if refusal := self._refusal(step):
                yield refusal
            elif step.server and (refusal := self._refusal(step.server)):
                yield Output(step, "unstarted", stderr=f"on {step.server.host}, {refusal.problem}")
            elif step.claim:
                yield self._exit(step, 0)
            elif step.listen:
                yield Output(step, "stopped", port=step.listen.first_port)
            elif step.server and step.tool in traffic_text.TITLES:
                if isinstance(outcome := self._perftest(step, step.server), Transfer):
                    transfers[step] = outcome
                else:
                    yield outcome
            elif step.argv[0] in ("ping", "rping"):
                yield self._reach(step)
            else:
                yield self._look(step)
        rates = self._network.rates(list(transfers.values()), seconds)
        for (step, transfer), gbps in zip(transfers.items(), rates, strict=True):
            banner = traffic_text.banner(step.tool, self._card(step))
            gbps *= gpu_memory.share_left(self.world, step, transfer.source)
            if gbps:
                table = traffic_text.bandwidth(transfer.message_bytes, seconds, gbps)
                yield self._exit(step, 0, banner + table)
            else:
                yield self._exit(step, 1, banner, traffic_text.RETRY_EXCEEDED)

    def _exit(
        self, step: Step, status: int, stdout: str = "", stderr: str = "", ending: Ending = "exited"
    ) -> Output:
        port = step.server.listen.first_port if step.server and step.server.listen else None
        return Output(step, ending, status, stdout, stderr, self.world.clock_s, port)

    def _refusal(self, step: Step) -> Output | None:
        if step.on_switch:
            switch = self._offered.get(step.host)
            return None if switch and switch.answers else Output(step, "lost", stderr=TIMED_OUT)
        node = self._nodes.get(step.host)
        if not node:
            return Output(step, "lost", stderr="the scenario has no such host")
        if self.world.clock_s >= node.lost_at_s:
            return Output(step, "lost", stderr=TIMED_OUT)
        return self._exit(step, 127) if step.tool in node.lacks else None

    def _card(self, step: Step) -> Card:
        return self._by_name[step.host, option(step, "-d")]

    def _look(self, step: Step) -> Output:
        name, *arguments = (step.argv[0] == "sh" and step.argv[3:]) or step.argv
        for answer in () if name == "installed" else ANSWERS.get(step.tool, ()):
            if reply := answer(self.world, step):
                return self._exit(step, *reply)
        if step.on_switch or name not in host_text.ANSWERS:
            return self._exit(step, 127)
        node = self._nodes[step.host]
        return self._exit(step, 0, host_text.ANSWERS[name](node, arguments, self._scenario))

    def _reach(self, step: Step) -> Output:
        source = option(step, "-I")
        target = option(step, "-a") or step.argv[-1]
        answered = self._network.reaches(self._by_address[source], self._by_address[target])
        if step.argv[0] == "ping":
            return self._exit(step, int(not answered), traffic_text.ping(source, target, answered))
        if not answered:
            return Output(step, "timeout")
        return self._exit(
            step, 0, traffic_text.rping(int(option(step, "-C"))), "client DISCONNECT EVENT...\n"
        )

    def _perftest(self, step: Step, server: Step) -> Output | Transfer:
        tool, here, there = step.tool, self._card(step), self._card(server)
        banner = traffic_text.banner(tool, here)
        if step.argv[-1] == there.address and not self._network.reaches(here, there):
            return self._exit(step, 1, stderr=f"Couldn't connect to {there.address}:18515\n")
        routable = not here.ethernet or {option(step, "-x"), option(server, "-x")} == {
            ROCE_V2_IPV4_GID
        }
        if not routable or not self._network.reaches(here, there):
            return self._exit(step, 1, banner, traffic_text.RETRY_EXCEEDED)
        if reply := gpu_memory.failure(self.world, step, here):
            return self._exit(step, *reply[:3])
        if tool == "ib_write_lat":
            table = traffic_text.latency(
                int(option(step, "-n")), self._network.latency_us(here, there)
            )
            return self._exit(step, 0, banner + table)
        near_memory = (step.cpus, server.cpus) == (here.cpus, there.cpus)
        ends = (there, here, "read") if tool == "ib_read_bw" else (here, there, "write")
        return Transfer(
            *ends,
            int(option(step, "-q") or 1),
            near_memory,
            int(option(step, "-s") or 65536),
            _flow_labels(step) if here.ethernet else (),
            int(option(step, "--tclass") or "0", 0),
        )


def _flow_labels(step: Step) -> tuple[int, ...]:
    if step.argv[3:4] == ("labelled",):  # a script passes its first argument on
        labels = step.argv[4]
    else:
        labels = " ".join(step.argv).partition(" --flow_label=")[2].partition(" ")[0]
    return tuple(map(int, labels.split(","))) if labels else ()
