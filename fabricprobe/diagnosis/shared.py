"""Many bad links with one cause are one finding: a switch, a host, a module, a cable or a card."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace

from fabricprobe.diagnosis.cases import CAUSES, Case
from fabricprobe.diagnosis.hops import ALL_UPLINKS
from fabricprobe.diagnosis.serials import serial_of
from fabricprobe.diagnosis.units import Units, on_wire
from fabricprobe.inventory.hosts import fold, natural
from fabricprobe.model.result import Finding, Part, Suspect
from fabricprobe.model.topology import End, Topology

MOST_OF_THEM = 0.6
NEIGHBOURS = 5  # ports; more than a split cable joins
SWITCH_ACTION = "Check the switch's power, fans, log and firmware, and restart it; then replace it."
HOST_ACTION = "Check what its cards share: airflow, power, firmware, and the bundle of cables."


def fold_shared(cases: list[Case], units: Units, judged: Collection[End]) -> None:
    _unknown_leaves(cases, units)
    _devices(cases, units, judged)
    case_at = {end: case for case in cases for end in case.ends[:2]}
    for case in cases:
        for end in case.ends[:2] if case.bad else ():
            for ports, describe in ((units.module_of(end), _module), (units.card_of(end), _card)):
                group = [other for port in ports if (other := case_at.get(port)) and other.findings]
                alike = all(other.lead.symptom == case.lead.symptom for other in group)
                alike |= not any(map(_unexplained, group))
                whole = len(set(group)) == len(ports) > 1 and alike
                if whole and (lead := describe(ports, [case, *group], units)):
                    case.absorb(group, lead)


def fold_paths(cases: list[Case], topology: Topology) -> None:
    """A bad path, or a leaf's uplinks as a whole, give way to what says more of the same flows."""
    bad = [case for case in cases if case.bad]
    leaves = [case for case in bad if case.lead.place.endswith(f" {ALL_UPLINKS}")]
    dropping = {case.lead.suspects[0].node: case for case in bad if case.lead.symptom == "drops"}
    first: dict[str, Case] = {}
    for case in bad:
        if case.lead.suspects[0] == Suspect("switch"):
            crossed = (leaf for leaf in leaves if set(leaf.lead.rivals) & set(case.lead.rivals))
            rail = case.lead.place.split()[-1]  # all its paths ask for the same look at its uplinks
            (next(crossed, None) or first.setdefault(rail, case)).absorb([case])
    for leaf in [leaf for leaf in leaves if leaf.lead.symptom == "dead"]:
        above = (peer.node for end in leaf.lead.rivals if (peer := topology.peer(end)))
        if switch := next(filter(dropping.__contains__, above), None):
            dropping[switch].absorb([leaf])


def _unexplained(case: Case) -> bool:
    """Nothing points at a part of this link alone."""
    if not case.findings or case.lead.symptom in CAUSES:
        return False
    return not case.light.blamed if case.light else case.lead.symptom == "unreachable"


def _devices(cases: list[Case], units: Units, judged: Collection[End]) -> None:
    """Most of a switch's links of one kind, or most of a host's."""
    on_node: dict[str, list[tuple[End, Case]]] = defaultdict(list)
    for case in filter(_unexplained, cases):
        for end in case.ends:
            on_node[end.node].append((end, case))
    total: dict[tuple[str, bool], set[Hashable]] = defaultdict(set)
    for end in judged if len(cases) > 1 else ():
        if end.node in on_node:
            total[end.node, units.is_trunk(end)].add(units.piece(end))
    for node in sorted(on_node, key=lambda node: -len(on_node[node])):
        found = [(end, case) for end, case in on_node[node] if _unexplained(case)]
        bad = [(end, case) for end, case in found if case.bad]
        pieces = {units.piece(end) for end, _ in bad}
        among = sum(len(total[node, kind]) for kind in {units.is_trunk(end) for end, _ in bad})
        most = len(pieces) >= max(4, MOST_OF_THEM * among)
        if most or among == len(pieces) >= (3 if total[node, False] else 2):
            bad[0][1].absorb((case for _, case in found), _device(node, bad, units))


def _device(node: str, bad: list[tuple[End, Case]], units: Units) -> Finding:
    switches, ports = units.topology.switches, sorted((end.port for end, _ in bad), key=natural)
    summary = f"{len(ports)} links of {node} are bad together: {', '.join(ports)}."
    part: Part = "switch" if node in switches else "host"
    suspects = [Suspect(part, node)]
    on_every = set.intersection(*({end.node for end in case.lead.rivals} for _, case in bad))
    if part == "switch" and (rivals := sorted((on_every - {node}).intersection(switches))):
        summary += f" No flow could tell them from those of {rivals[0]}."
        suspects.append(Suspect("switch", rivals[0]))
    action = SWITCH_ACTION if part == "switch" else HOST_ACTION
    symptom = bad[0][1].lead.symptom
    return Finding(node, symptom, "fault", summary, action, (*suspects, Suspect("config", node)))


def _unknown_leaves(cases: list[Case], units: Units) -> None:
    """With no topology, hosts that follow one another and fail alike stand for their leaf."""
    hosts = sorted({end.node for end in units.cards}, key=natural) if len(cases) > 1 else []
    position = {host: index for index, host in enumerate(hosts)}
    alike: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in filter(_unexplained, cases):
        if len(case.ends) == 1 and case.ends[0].node in position:
            alike[case.ends[0].port, case.lead.symptom].append(case)
    by_hosts: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for (_, symptom), group in alike.items():
        for run in _runs(group, position):
            by_hosts[fold(case.ends[0].node for case in run), symptom] += run
    for (names, symptom), run in by_hosts.items():
        first = next((case for case in run if case.bad), None)
        if first and len(run) >= NEIGHBOURS:
            end = first.ends[0]
            ports = ", ".join(dict.fromkeys(case.ends[0].port for case in run))
            summary = f"On {names}, {ports} failed alike, which points at the leaf that they share."
            suspects = (Suspect("switch", *end), Suspect("config", *end))
            first.absorb(
                run, Finding(f"leaf of {end}", symptom, "fault", summary, SWITCH_ACTION, suspects)
            )


def _runs(cases: list[Case], position: dict[str, int]) -> Iterator[list[Case]]:
    runs: list[list[Case]] = []
    last = -NEIGHBOURS
    for case in sorted(cases, key=lambda case: position[case.ends[0].node]):
        here = position[case.ends[0].node]
        if here - last > 2:
            runs.append([])
        runs[-1].append(case)
        last = here
    return (run for run in runs if len(run) > 1)


def _module(ports: tuple[End, ...], group: list[Case], units: Units) -> Finding | None:
    lights = [case.light for case in group if case.light]
    if len(lights) < len(group):
        return None
    part: Part = "cable" if lights[0].one_piece else "optic"
    for blamed, at in (light.blamed[0] for light in lights if light.blamed):
        if blamed != part or (part == "optic" and at not in ports):
            return None
    end, peer = ports[0], units.topology.peer(ports[0]) or (None, None)
    socket: Part = "port" if end.node in units.topology.switches else "card"
    name = f"{'cable' if part == 'cable' else 'module'} {serial_of(units.modules[end])}"
    return Finding(
        str(end),
        group[0].lead.symptom,
        "fault",
        f"All the links of {name} are bad: {_listed(ports)}.",
        lights[0].action if lights[0].blamed else f"Reseat {name}; if that fails, replace it.",
        (Suspect(part, *end, *peer), Suspect(socket, *end, *peer)),
    )


def _card(ports: tuple[End, ...], group: list[Case], _: Units) -> Finding | None:
    like = group[0].lead
    summary = f"All the ports of one card are bad: {_listed(ports)}."
    if all(case.lead.suspects[0].part == "card" for case in group):
        return replace(like, summary=summary, evidence=())
    if not all(on_wire(case.lead) and _unexplained(case) for case in group):
        return None
    suspects = (Suspect("card", *ports[0]), Suspect("cable", *ports[0]))
    action = "Reseat the card and its cables; if that fails, replace the card."
    return Finding(str(ports[0]), like.symptom, "fault", summary, action, suspects)


def _listed(ports: tuple[End, ...]) -> str:
    return f"{ports[0].node} {', '.join(end.port for end in ports)}"
