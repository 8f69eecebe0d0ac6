"""An Ethernet fabric's switches. Only those in the inventory are ever contacted."""

import math
import shlex
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fabricprobe.engine.neighbours import Joiner, Report
from fabricprobe.engine.switches import Carried
from fabricprobe.engine.visits import Visits
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check
from fabricprobe.model.steps import Output, Step
from fabricprobe.model.topology import End, Topology
from fabricprobe.probes import cumulus, eos, lldp, sonic
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.host import Host
from fabricprobe.probes.optics import Module
from fabricprobe.probes.switch import PORTS, Neighbour, Query, with_crc
from fabricprobe.probes.text import Unreadable

SYSTEMS = {"eos": eos.SYSTEM, "cumulus": cumulus.SYSTEM, "sonic": sonic.SYSTEM}
HOST_LLDP = Query("neighbours", "", lldp.parse)
NO_SWITCHES = (
    "Ethernet switches: list them in the inventory, each with its `os`, to have their uplinks,"
    " counters and optics read"
)


class Answer(NamedTuple):
    query: Query[Any]
    output: Output
    items: tuple[Any, ...] = ()
    problem: str = ""
    denied: bool = False

    @property
    def node(self) -> str:
        return self.output.step.host


class Ethernet:
    def __init__(
        self,
        visits: Visits,
        hosts: Sequence[Host],
        fabric_ports: Collection[End],
        switch_os: Mapping[str, str],
        timeout_s: float,
    ) -> None:
        self._visits, self._hosts, self._fabric_ports = visits, hosts, fabric_ports
        self._switch_os, self._timeout_s = switch_os, timeout_s
        self._systems = {switch: SYSTEMS[name] for switch, name in switch_os.items()}
        self._reports = {switch: Report() for switch in switch_os}
        self._linked: dict[str, set[str]] = {}  # the ports with a link, of each switch read
        self._lacking: set[tuple[str, str]] = set()  # (switch, subject), not to be asked again

    def topology(self, check: Check) -> Topology:
        if not self._systems:
            check.left_out.append(NO_SWITCHES)
        heard = self._ask_hosts(check)
        self._ask_switches(check)
        topology = Joiner(self._hosts, self._fabric_ports, self._reports).topology(heard)
        self._linked = {
            switch: {hop.sender.port for hop in topology.hops_from.get(switch, ())}
            for switch, report in self._reports.items()
            if report.ports
        }
        if self._systems and (unlisted := topology.unread - self._systems.keys()):
            names = ", ".join(sorted(unlisted))
            check.left_out.append(f"{names}: heard by LLDP but not in the inventory, so not read")
        unplaced = {end.node for end in self._fabric_ports if end not in topology.link_at}
        if unplaced and topology.links:
            check.left_out.append(f"LLDP gives no switch for some ports of {fold(unplaced)}")
        return topology

    def counters(self, check: Check, only: Container[str] | None = None) -> dict[End, Counters]:
        asked = [
            (switch, query)
            for switch, system in self._systems.items()
            if only is None or switch in only
            for query in (system.errors, *system.more_counters)
            if self._linked.get(switch) and (switch, query.subject) not in self._lacking
        ]
        values: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        read: list[End] = []
        lacking = defaultdict(list)
        for answer in self._ask("Reading switch counters", asked):
            switch, subject = answer.node, answer.query.subject
            found = {c.port: c.values for c in answer.items if c.port in self._linked[switch]}
            unlisted = dict.fromkeys(() if answer.problem else answer.query.unlisted, 0)
            for port in self._linked[switch]:
                values[switch][port] |= found.get(port, unlisted)
            if answer.query is self._systems[switch].errors:
                read += (End(switch, port) for port in sorted(found) if found[port])
                self._skip(answer, check)
                for port in () if answer.problem else sorted(self._linked[switch]):
                    if not found.get(port):
                        check.skip(switch, port, "the switch gave no counters for this port")
            elif answer.problem and answer.output.ending == "exited":
                self._lacking.add((switch, subject))
                lacking[subject].append(switch)
            else:
                self._skip(answer, check)
        check.left_out += [f"{fold(names)}: no {subject}" for subject, names in lacking.items()]
        return {end: Counters(end.port, with_crc(values[end.node][end.port])) for end in read}

    def carried(self, switches: Collection[str]) -> dict[End, Carried]:
        asked = [(name, self._systems[name].carried) for name in switches if self._linked.get(name)]
        return {
            End(answer.node, port.port): Carried(
                port.values["tx_bytes"], port.values["rx_bytes"], answer.output.clock_s
            )
            for answer in self._ask("Reading switch traffic", asked)
            for port in answer.items
            if port.port in self._linked[answer.node]
            and port.values.keys() >= {"tx_bytes", "rx_bytes"}
        }

    def modules(self, suspects: Collection[End], check: Check) -> dict[End, Module]:
        """Spare ports are left out: their modules are dark."""
        wanted = defaultdict(set)
        for switch, port in suspects:
            if switch in self._linked and port in self._reports[switch].ports:
                wanted[switch].add(port)
        asked, partly = [], []
        for switch in sorted(self._linked):
            query = self._systems[switch].modules
            if PORTS in query.line:
                partly += [] if wanted[switch].issuperset(self._linked[switch]) else [switch]
                line = query.line.replace(PORTS, shlex.join(sorted(wanted[switch])))
                asked += [(switch, replace(query, line=line))] if wanted[switch] else []
            else:
                asked.append((switch, query))
        if partly:
            check.left_out.append(f"{fold(partly)}: modules are read only at suspect ports")
        modules = {}
        for answer in self._ask("Reading switch optics", asked):
            switch, ports = answer.node, self._reports[answer.node].ports
            if answer.denied:
                check.left_out.append(f"optics of {self._switch_os[switch]}: {answer.problem}")
            else:
                self._skip(answer, check)
            for module in answer.items:
                if module.port in self._linked[switch] or module.port in wanted[switch]:
                    up = ports[module.port].state == "up"
                    modules[End(switch, module.port)] = replace(module, link_up=up)
        return modules

    def _ask_hosts(self, check: Check) -> dict[str, Sequence[Neighbour]]:
        names = {end.node for end in self._fabric_ports} - self._visits.lost.keys()
        steps = [Step(name, "lldpctl", lldp.COMMAND, self._timeout_s) for name in sorted(names)]
        answers = [_read(HOST_LLDP, output) for output in self._visits.run("Asking LLDP", steps)]
        silent = [a for a in answers if a.problem and a.node not in self._visits.lost]
        if silent:
            hosts = fold(answer.node for answer in silent)
            check.left_out.append(f"the LLDP neighbours of {hosts}: {silent[0].problem}")
        return {a.node: a.items for a in sorted(answers, key=lambda answer: answer.node)}

    def _ask_switches(self, check: Check) -> None:
        asked = [
            (switch, query)
            for switch, system in self._systems.items()
            for query in (system.name, system.ports, system.neighbours)
        ]
        failed: dict[str, Answer] = {}
        for answer in self._ask("Looking at switches", asked):
            system, report = self._systems[answer.node], self._reports[answer.node]
            if answer.query is system.name:
                report.own_name = "".join(answer.items)
            elif answer.problem:
                failed.setdefault(answer.node, answer)
            elif answer.query is system.ports:
                report.ports = {port.port: port for port in answer.items}
            else:
                report.neighbours = answer.items
        for answer in failed.values():
            self._skip(answer, check)

    def _ask(self, title: str, asked: Sequence[tuple[str, Query[Any]]]) -> Iterator[Answer]:
        steps = {}
        for switch, query in asked:
            line = query.line
            if self._systems[switch].linux:  # sshd does not end a command when we hang up
                line = f"timeout {math.ceil(self._timeout_s) + 1} sh -c {shlex.quote(line)}"
            if switch not in self._visits.lost:
                tool = f"{self._switch_os[switch]} {query.subject}"
                steps[Step(switch, tool, (line,), self._timeout_s, on_switch=True)] = query
        for output in self._visits.run(title, list(steps)) if steps else ():
            yield _read(steps[output.step], output)

    def _skip(self, answer: Answer, check: Check) -> None:
        if answer.problem and answer.node not in self._visits.lost:
            check.skip(answer.node, None, answer.problem)


def _read(query: Query[Any], output: Output) -> Answer:
    if output.problem:
        return Answer(query, output, problem=output.problem)
    try:
        listing = query.parse(output.stdout)
    except PermissionError as error:
        return Answer(query, output, problem=str(error), denied=True)
    except Unreadable as error:
        problem = f"cannot read the output of {output.step.tool}: {error}"
        return Answer(query, output, problem=problem)
    return Answer(query, output, listing.items, listing.cut_short)
