"""Puts an assessment into words: the part, the evidence, and what to do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from fabricprobe.diagnosis.assess import Assessment
from fabricprobe.inventory.hosts import fold, natural
from fabricprobe.model.result import Check, Evidence, Finding, Part, Severity, Suspect
from fabricprobe.model.topology import End
from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Flow, Port, Rail, Reading
from fabricprobe.rules.links import SWAP, WIRE
from fabricprobe.rules.traffic import UNITS, Bar

MOST_EVIDENCE = 12
CARD_ACTION = (
    "Check the host's BIOS and PCIe settings and the card's firmware against a good host. If they"
    " agree, reseat the card, then replace it."
)
MTU_ACTION = "Check that its switch port's MTU is no smaller than the card's."
ADDRESS_ACTION = "Check its address, routes and VLAN, and its switch port's settings."


def explain(
    case: Assessment, unfinished: str, check: Check, between: Callable[[Flow], set[End]]
) -> None:
    """`unfinished` says why any doubts are left, and `between` which uplinks a flow may take."""
    found = [(_port(case, port, readings), readings) for port, readings in case.bad_ports.items()]
    found += [(_pair(case, pair, readings), readings) for pair, readings in case.bad_pairs.items()]
    for finding, readings in found:
        # One uplink may have slowed them all.
        flows = [r.flow for r in readings if not r.flow.loopback]
        shared = set.intersection(*map(between, flows)) if flows else set()
        check.findings.append(replace(finding, rivals=(*finding.rivals, *sorted(shared))))
    if case.bad_rail:
        check.findings.append(_rail(case))
    for port, reason in case.untestable.items():
        check.skip(port.node, port.name, reason)
    crowded = []
    for doubt in case.doubts:
        if doubt.flow and case.ledger.both_cleared(doubt.flow):
            crowded += case.ledger.open[doubt.flow]
        else:
            for port in (doubt.port, doubt.flow.target if doubt.flow else doubt.port):
                check.skip(port.node, port.name, f"still in doubt when {unfinished}")
    if crowded:
        check.findings.append(_crowded(case, crowded, unfinished))
    check.findings += _intermittent(case)


def fold_hosts(findings: list[Finding], rails: Sequence[Rail]) -> list[Finding]:
    """When every port of a host shows one symptom, the cause is the host."""
    ports_on = Counter(port.node for rail in rails for port in rail.ports)
    alike = defaultdict(list)
    for finding in findings:
        first = finding.suspects[0]
        node = first.node if first.part in ("card", "host", "config") else None
        alike[node, finding.symptom, finding.severity].append(finding)
    folded = []
    for (node, symptom, severity), group in alike.items():
        if not node or len(group) < max(ports_on[node], 3):
            folded += group
            continue
        summary = f"All {len(group)} ports of {node} are alike: {group[0].summary}"
        action = "Check what its cards share: BIOS, power, PCIe and network settings, and memory."
        suspects = (Suspect("host", node), Suspect("config", node))
        evidence = tuple(finding.evidence[0] for finding in group)
        folded.append(Finding(node, symptom, severity, summary, action, suspects, evidence))
    return folded


def _crowded(case: Assessment, readings: list[Reading], unfinished: str) -> Finding:
    return Finding(
        f"paths {case.rail.name}",
        "unsettled",
        "warning",
        f"Some paths between good ports of rail {case.rail.name} were slow beside other flows,"
        f" and had not been tried alone when {unfinished}.",
        "This is normal where uplinks are oversubscribed. Elsewhere, check the uplinks.",
        (Suspect("unknown"),),
        _evidence(readings, case.ledger.bar),
    )


def _intermittent(case: Assessment) -> Iterator[Finding]:
    """A lost connection would have ended a job, so even one is worth a warning."""
    blamed = case.blamed
    for reading in case.ledger.bad:
        tool, source, target = reading.flow
        recovered = reading.flow in case.ledger.passed and blamed.isdisjoint((source, target))
        if reading.failure and tool != "ping" and recovered:
            yield Finding(
                f"{source} {target}",
                "intermittent",
                "warning",
                f"{reading.flow} failed, then passed.",
                "Run the test again: a fault that comes and goes needs a longer one.",
                (Suspect("unknown", source.node, source.name, target.node, target.name),),
                _evidence([reading], case.ledger.bar),
            )


def _port(case: Assessment, port: Port, readings: list[Reading]) -> Finding:
    bar = case.ledger.bar
    loopbacks = [r for r in case.ledger.loopbacks[port] if not r.error and r not in readings]
    symptom, says = _symptom(readings, bar)
    parts, action = WIRE, SWAP
    if len(case.rail.ports) == 1:
        parts, action, says = ("card", "host", "config"), CARD_ACTION, f"{says}, in loopback"
    elif case.slow_loopback(port):
        parts, action = ("card", "host", "config"), CARD_ACTION
        says += ", and its loopback, which uses no cable, is bad too"
    elif small := case.small_messages.get(readings[0].flow):
        symptom, says = "size", f"carries small messages ({small.value:g} us), but no large ones"
        parts, action = ("config", "port", "cable"), f"{MTU_ACTION} {SWAP}"
    elif port in case.flickering:
        runs = len(readings) + len(case.ledger.friends[port])
        says = f"is slow now and then: in {len(readings)} of {runs} flows"
    elif symptom == "unreachable":
        parts, action = ("config", "cable", "port"), f"{ADDRESS_ACTION} {SWAP}"
    elif symptom == "latency":
        parts = ("host", "config", "card")
        action = (
            "Check the host's power-saving settings, and what else runs on the card's processors."
        )
    elif loopbacks:
        says += ", while its loopback is clean"
    if port.switch and "cable" in parts and not any(r.flow.local for r in readings):
        says += f". No flow could tell its link from the uplinks of {port.switch}"
        action = f"If you can, first test it with another host under {port.switch}. {action}"
    return Finding(
        str(port),
        symptom,
        _severity(readings, bar),
        f"{port} {says}.",
        action,
        tuple(_suspect(part, port) for part in parts),
        _evidence(readings, bar) + _evidence(loopbacks, bar),
    )


def _pair(case: Assessment, pair: frozenset[Port], readings: list[Reading]) -> Finding:
    ledger = case.ledger
    first, second = sorted(pair, key=lambda port: natural(port.node))
    symptom, says = _symptom(readings, ledger.bar)
    cards = [port for port in (first, second) if case.slow_loopback(port)]
    if len(cards) == 1:
        return _port(case, cards[0], readings)
    between = (first.node, first.name, second.node, second.name)
    if ledger.both_cleared(readings[0].flow):
        says += ", though both ports do well with others"
        action = "Check the switches and uplinks between them, and their routes."
        suspects: tuple[Suspect, ...] = (Suspect("switch"), Suspect("config"))
    else:
        says += ", and nothing tells its two ends apart"
        action = "Test again with a third, healthy host, or replace one of the two cables."
        if symptom == "unreachable":
            action = f"Check both ports' addresses, routes and VLANs. {action}"
        suspects = (
            Suspect("unknown", *between),
            _suspect("cable", first),
            _suspect("cable", second),
        )
    return Finding(
        f"{first} {second}",
        symptom,
        _severity(readings, ledger.bar),
        f"The path between {first} and {second} {says}.",
        action,
        suspects,
        _evidence(readings, ledger.bar),
        (first.end, second.end),
    )


def _rail(case: Assessment) -> Finding:
    bar, name = case.ledger.bar, case.rail.name
    symptom, says = _symptom(case.bad_rail, bar)
    hosts = fold(port.node for port in case.rail.ports)
    return Finding(
        f"rail {name}",
        symptom,
        _severity(case.bad_rail, bar),
        f"On {hosts}, every tested path of rail {name} {says}, so no one port stands out.",
        "Look for what the hosts share: the rail's switches, MTU and addressing, BIOS and PCIe"
        " settings, and firmware. With few hosts, add healthy ones and test again.",
        (Suspect("config", port=name), Suspect("switch", port=name)),
        _evidence(case.bad_rail, bar),
    )


def _suspect(part: Part, port: Port) -> Suspect:
    if part in ("card", "host", "config"):
        return Suspect(part, port.node, port.name, serial=port.serial if part == "card" else None)
    return Suspect(part, port.node, port.name, peer_node=port.switch)


def _symptom(readings: list[Reading], bar: Bar) -> tuple[str, str]:
    counted = [reading for reading in readings if bar.counts(reading)]
    flow = counted[0].flow
    values = [r.value for r in counted if r.value is not None]
    if flow.tool in ("ping", "rping", "ibping"):
        return "unreachable", f"has a link, but fails {flow.tool} ({counted[0].failure})"
    if not values:
        return "dead", f"has a link, but carries no traffic ({counted[0].failure})"
    if flow.tool not in BANDWIDTH_TOOLS:
        return "latency", f"takes {median(values):.4g} us, against a limit of {bar.limit(flow):g}"
    says = f"carries {median(values):.4g} of {flow.gbps:g} Gb/s"
    if len(tools := {reading.flow.tool for reading in readings}) == 1 and "ib_read_bw" in tools:
        says += " in reads"
    return "slow", says if any(map(bar.is_fault, counted)) else f"{says}, less than its peers"


def _severity(readings: list[Reading], bar: Bar) -> Severity:
    # A firewall may drop pings where RDMA works, and rping will say whether it does.
    faults = [r for r in readings if bar.counts(r) and bar.is_fault(r) and r.flow.tool != "ping"]
    return "fault" if len(faults) >= 2 else "warning"


def shown(reading: Reading, limit: float | None) -> Evidence:
    flow = reading.flow
    alone = reading.alone and flow.tool in BANDWIDTH_TOOLS and not flow.loopback
    what = f"{flow}, alone" if alone else str(flow)
    if reading.failure:
        return Evidence(what, reading.failure)
    return Evidence(what, reading.value, limit and float(f"{limit:.4g}"), UNITS[flow.tool])


def _evidence(readings: list[Reading], bar: Bar) -> tuple[Evidence, ...]:
    strongest_first = sorted(readings, key=lambda reading: not bar.counts(reading))
    return tuple(shown(r, bar.limit(r.flow)) for r in strongest_first[:MOST_EVIDENCE])
