"""The visits that only read: what each host has, and its counters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from fabricprobe.engine.visits import Visits
from fabricprobe.model.steps import Output, Step
from fabricprobe.probes import (
    counters,
    ethtool,
    ibstat,
    ibv_devinfo,
    installed,
    lspci,
    nccl_settings,
    sysfs,
    workload,
)
from fabricprobe.probes.host import Host, Nic, Snapshot
from fabricprobe.probes.text import Item, Listing

Parsed = TypeVar("Parsed")
Commands = dict[tuple[str, str], tuple[str, ...]]  # by (tool, what it is asked about)
Outputs = dict[tuple[str, str], Output]
TRAFFIC_TOOLS = ("ping", "rping", "ib_write_bw", "ib_read_bw", "ib_write_lat", "qperf")


class Looker:
    def __init__(self, visits: Visits, timeout_s: float) -> None:
        self.visits, self.timeout_s = visits, timeout_s

    def survey(self, names: Sequence[str]) -> list[Host]:
        """The hosts that answered. The second visit asks about what the first one found."""
        hosts = [Host(name) for name in names]
        self.visit("Looking at hosts", hosts, _first_commands, _read_first)
        self.visit("Looking at cards", hosts, _second_commands, _read_second)
        return [host for host in hosts if host.name not in self.visits.lost]

    def read_counters(self, hosts: Iterable[Host]) -> None:
        self.visit("Reading counters", hosts, _counter_commands, _read_counters)

    def read_workload(self, hosts: Iterable[Host]) -> None:
        def read(host: Host, outputs: Outputs) -> None:
            output = outputs["workload", ""]
            host.workload = workload.parse(output.stdout)
            host.problems.pop("workload", None)
            if output.problem:
                host.problems["workload"] = output.problem

        self.visit(
            "Looking for other work", hosts, lambda _: {("workload", ""): workload.COMMAND}, read
        )

    def visit(
        self,
        title: str,
        hosts: Iterable[Host],
        commands: Callable[[Host], Commands],
        read: Callable[[Host, Outputs], None],
    ) -> None:
        steps: dict[Step, tuple[Host, tuple[str, str]]] = {}
        expected: dict[Host, int] = {}
        for host in hosts:
            if host.name not in self.visits.lost:
                asked = commands(host)
                expected[host] = len(asked)
                steps |= {
                    Step(host.name, key[0], argv, self.timeout_s): (host, key)
                    for key, argv in asked.items()
                }
        arrived: dict[Host, Outputs] = {host: {} for host in expected}
        for output in self.visits.run(title, list(steps)):
            host, key = steps[output.step]
            arrived[host][key] = output
            if len(arrived[host]) == expected[host]:
                read(host, arrived.pop(host))


def _first_commands(_: Host) -> Commands:
    return {
        ("ibstat", ""): ibstat.COMMAND,
        ("ibv_devinfo", ""): ibv_devinfo.COMMAND,
        ("sysfs", ""): sysfs.COMMAND,
        ("counters", ""): counters.COMMAND,
        ("workload", ""): workload.COMMAND,
        **{(tool, "installed"): installed.command(tool) for tool in TRAFFIC_TOOLS},
    }


def _read_first(host: Host, outputs: Outputs) -> None:
    for (tool, _), output in outputs.items():
        if output.problem:
            known = output.missing and tool in installed.PACKAGES
            host.problems[tool] = installed.advice(tool) if known else output.problem
    files = _parsed(host, outputs["sysfs", ""], sysfs.parse, sysfs.HostFiles())
    host.own_name, host.address = files.files.get("host", host.name), files.host_address
    host.nccl = nccl_settings.parse(outputs["sysfs", ""].stdout)
    host.workload = workload.parse(outputs["workload", ""].stdout)
    if outputs["ibstat", ""].stdout.strip():  # with no device, it prints nothing and exits 0
        states = _listed(host, outputs["ibstat", ""], lambda text: ibstat.parse(text, host.name))
        host.nics = [Nic(s, files.placement(s.device, s.number, s.link_layer)) for s in states]
    host.verbs = {
        port.name: port for port in _listed(host, outputs["ibv_devinfo", ""], ibv_devinfo.parse)
    }
    _read_counters(host, outputs)


def _netdevs(host: Host) -> list[str]:
    ethernet = (nic for nic in host.nics if nic.state.link_layer == "Ethernet")
    return [nic.placement.netdev for nic in ethernet if nic.placement.netdev]


def _counter_commands(host: Host) -> Commands:
    statistics = {
        ("ethtool", f"-S {name}"): counters.ethtool_command(name) for name in _netdevs(host)
    }
    return {("counters", ""): counters.COMMAND, **statistics}


def _second_commands(host: Host) -> Commands:
    commands = _counter_commands(host)
    commands |= {("ethtool", name): ethtool.command(name) for name in _netdevs(host)}
    if addresses := sorted({address for nic in host.nics for address in nic.placement.pci_path}):
        commands["lspci", ""] = lspci.command(addresses)
        commands["pcie", ""] = lspci.sysfs_command(nic.placement.folder for nic in host.nics)
    return commands


def _read_second(host: Host, outputs: Outputs) -> None:
    _read_counters(host, outputs)
    for name in _netdevs(host):
        output = outputs["ethtool", name]
        if output.missing:
            host.problems["ethtool"] = installed.advice("ethtool")
        for link in _listed(host, output, ethtool.parse):
            host.ethernet[name] = link
    if ("pcie", "") in outputs:
        from_sysfs = outputs["pcie", ""]
        if from_sysfs.ending != "exited":
            host.problems["pcie"] = from_sysfs.problem
        elif from_sysfs.stdout:  # a device that is not PCI Express has no link files
            host.pci = {d.address: d for d in _listed(host, from_sysfs, lspci.parse_sysfs)}
        # As root, lspci adds the serial number and shows a device that has stopped answering.
        for device in _listed(host, outputs["lspci", ""], lspci.parse):
            if device.current or not device.answers:
                host.pci[device.address] = replace(device, kind="card")


def _read_counters(host: Host, outputs: Outputs) -> None:
    output = outputs["counters", ""]
    found = {port.port: port for port in _listed(host, output, counters.parse_sysfs)}
    ports = {}
    for nic in host.nics:
        name, netdev = nic.state.name, nic.placement.netdev
        port = found.get(name, counters.Counters(name, {}))
        if nic.state.link_layer == "Ethernet":
            extra = [found[netdev]] if netdev in found else []
            if (driver := outputs.get(("ethtool", f"-S {netdev}"))) and not driver.problem:
                extra += _listed(host, driver, counters.parse_ethtool)
            for more in extra:
                port = counters.Counters(name, more.values | port.values, port.saturated)
        ports[name] = port
    host.snapshots.append(Snapshot(output.clock_s, ports))


def _parsed(
    host: Host, output: Output, parse: Callable[[str], Parsed], otherwise: Parsed
) -> Parsed:
    try:
        return parse(output.stdout)
    except ValueError as error:
        reason = output.problem or f"cannot read the output of {output.step.tool}: {error}"
        host.problems.setdefault(output.step.tool, reason)
        return otherwise


def _listed(host: Host, output: Output, parse: Callable[[str], Listing[Item]]) -> tuple[Item, ...]:
    nothing: Listing[Item] = Listing(())
    listing = _parsed(host, output, parse, nothing)
    if listing.cut_short:
        host.problems.setdefault(output.step.tool, listing.cut_short)
    return listing.items
