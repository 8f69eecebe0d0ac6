"""Answers steps as real hosts would, on a virtual clock."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fabricprobe.inventory.files import read_yaml, validated
from fabricprobe.model.steps import Output, Step
from fabricprobe.simulator import traffic_text
from fabricprobe.simulator.hardware import Card, build
from fabricprobe.simulator.host_text import ANSWERS
from fabricprobe.simulator.network import Network, Transfer
from fabricprobe.simulator.scenario import Scenario

VISIT_S = 0.3
ROCE_V2_IPV4_GID = "3"


class SimulatedCluster:
    def __init__(self, scenario: Scenario) -> None:
        self.hosts = scenario.hosts
        self._scenario = scenario
        self._nodes = build(scenario)
        self._network = Network(scenario)
        self._cards = [card for node in self._nodes.values() for card in node.cards]
        self._by_address = {card.address: card for card in self._cards}
        self._clock_s = 0.0

    @classmethod
    def from_file(cls, path: Path) -> "SimulatedCluster":
        return cls(validated(Scenario, read_yaml(path), path))

    def close(self) -> None:
        """There is nothing to release."""

    def run(self, steps: Sequence[Step]) -> Iterator[Output]:
        seconds = max((int(_option(step, "-D") or 0) for step in steps if step.server), default=0)
        self._advance(VISIT_S + seconds)
        transfers: dict[Step, Transfer] = {}
        for step in steps:
            if refusal := self._refusal(step):
                yield refusal
            elif step.server and (refusal := self._refusal(step.server)):
                yield Output(step, "unstarted", stderr=f"on {step.server.host}, {refusal.problem}")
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
        rates = self._network.rates(list(transfers.values()))
        for (step, transfer), gbps in zip(transfers.items(), rates, strict=True):
            if transfer.source is not transfer.target:
                transfer.source.sent_bytes += gbps * 1e9 / 8 * seconds
                transfer.target.received_bytes += gbps * 1e9 / 8 * seconds
                transfer.target.errors += transfer.target.errors_per_s * seconds
            table = traffic_text.bandwidth(int(_option(step, "-s")), seconds, gbps)
            yield self._exit(step, 0, traffic_text.banner(step.tool, self._card(step)) + table)

    def _advance(self, seconds: float) -> None:
        self._clock_s += seconds
        for card in self._cards:
            card.sent_bytes += card.other_traffic * card.rate * 1e9 / 8 * seconds

    def _exit(self, step: Step, status: int, stdout: str = "", stderr: str = "") -> Output:
        port = step.server.listen.first_port if step.server and step.server.listen else None
        return Output(step, "exited", status, stdout, stderr, self._clock_s, port)

    def _refusal(self, step: Step) -> Output | None:
        node = self._nodes.get(step.host)
        if not node:
            return Output(step, "lost", stderr="the scenario has no such host")
        if self._clock_s >= node.lost_at_s:
            return Output(step, "lost", stderr="ssh: connect to port 22: Connection timed out")
        return self._exit(step, 127) if step.tool in node.lacks else None

    def _card(self, step: Step) -> Card:
        device = _option(step, "-d")
        return next(card for card in self._nodes[step.host].cards if card.name == device)

    def _look(self, step: Step) -> Output:
        name, *arguments = step.argv[3:] if step.argv[0] == "sh" else step.argv
        if name not in ANSWERS:
            return self._exit(step, 127)
        return self._exit(step, 0, ANSWERS[name](self._nodes[step.host], arguments, self._scenario))

    def _reach(self, step: Step) -> Output:
        source = _option(step, "-I")
        target = _option(step, "-a") or step.argv[-1]
        answered = self._network.reaches(self._by_address[source], self._by_address[target])
        if step.argv[0] == "ping":
            return self._exit(step, int(not answered), traffic_text.ping(source, target, answered))
        if not answered:
            return Output(step, "timeout")
        return self._exit(
            step, 0, traffic_text.rping(int(_option(step, "-C"))), "client DISCONNECT EVENT...\n"
        )

    def _perftest(self, step: Step, server: Step) -> Output | Transfer:
        tool, here, there = step.tool, self._card(step), self._card(server)
        banner = traffic_text.banner(tool, here)
        if step.argv[-1] == there.address and not self._network.reaches(here, there):
            return self._exit(step, 1, stderr=f"Couldn't connect to {there.address}:18515\n")
        routable = not here.ethernet or {_option(step, "-x"), _option(server, "-x")} == {
            ROCE_V2_IPV4_GID
        }
        if not routable or not self._network.reaches(here, there):
            return self._exit(step, 1, banner, traffic_text.RETRY_EXCEEDED)
        if tool == "ib_write_lat":
            table = traffic_text.latency(
                int(_option(step, "-n")), self._network.latency_us(here, there)
            )
            return self._exit(step, 0, banner + table)
        near_memory = (step.cpus, server.cpus) == (here.cpus, there.cpus)
        ends = (there, here, "read") if tool == "ib_read_bw" else (here, there, "write")
        return Transfer(*ends, int(_option(step, "-q") or 1), near_memory)


def _option(step: Step, flag: str) -> str:
    return step.argv[step.argv.index(flag) + 1] if flag in step.argv else ""
