"""Joins a cabling plan to the live fabric: its names to theirs, and its labels to their links."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from fabricprobe.model.topology import End, Topology

Key = Callable[[str], str]


def _bare(node: str) -> str:
    """Without the wrapping of a managed InfiniBand switch: MF0;leaf01:MQM9700/U1."""
    return re.sub(r"^mf0;([^:]+):.*/u1$", r"\1", node.strip().casefold())


def _short(node: str) -> str:
    return re.sub(r"\.[a-z].*", "", _bare(node))


def _plain(port: str) -> str:
    port = re.sub(r"\s|(?<!\d)0+(?=\d)", "", port.casefold())
    return re.sub(r"^(?:ethernet|eth)(?=\d)", "et", port)


def _number(port: str) -> str:
    return re.sub(r"^(?:et|swp|port|p)(?=\d)", "", _plain(port))


def _device(port: str) -> str:
    return re.sub(r"/1$", "", _plain(port).replace(":", "/"))


def _match(
    planned: Iterable[str], live: Iterable[tuple[str, str]], keys: Sequence[Key]
) -> dict[str, str]:
    """Pairs names one to one, by ever looser keys. `live` gives (a spelling, the live name)."""
    matched: dict[str, str] = {}
    left, spellings = set(planned), set(live)
    for key in (str, *keys):
        ours, theirs = defaultdict(list), defaultdict(set)
        for name in left:
            ours[key(name)].append(name)
        for spelling, name in spellings:
            theirs[key(spelling)].add(name)
        for shared in ours.keys() & theirs.keys():
            if len(theirs[shared]) == 1:
                matched |= dict.fromkeys(ours[shared], next(iter(theirs[shared])))
        left -= matched.keys()
        if not left:
            break
    return matched


def align(plan: Topology, seen: Topology, hosts: Mapping[End, Collection[str]]) -> Topology:
    """The plan in the live names. `hosts` gives each tested port's other names, such as ib0."""
    if not plan.links:
        return plan
    ports: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for end in (*seen.link_at, *seen.down, *hosts):
        ports[end.node] += [(name, end.port) for name in (end.port, *hosts.get(end, ()))]
    planned = plan.hops_from
    tested = {end.node for end in hosts}
    live = {*ports, *seen.switches}
    nodes = _match(planned, ((name, name) for name in live), (_bare,))
    # Two full names in different domains are two nodes, as are two that share one live name.
    loose = _match(planned.keys() - nodes.keys(), ((n, n) for n in live), (_short,))
    claims = defaultdict(set)
    for name, found in (nodes | loose).items():
        claims[found].add(_bare(name))
    nodes |= {
        name: found
        for name, found in loose.items()
        if _short(name) in (_bare(name), _bare(found))
        and claims[found] <= {_bare(name), _short(name)}
    }
    ends = {}
    for name, hops in planned.items():
        node = nodes.get(name, name)
        keys = (_plain, _number if node in seen.switches else _device)
        renamed = _match((hop.sender.port for hop in hops), ports[node], keys)
        for hop in hops:
            ends[hop.sender] = End(node, renamed.get(hop.sender.port, hop.sender.port))
    links, taken = [], set[End]()
    for link in plan.links:
        a, b = ends[link.a], ends[link.b]
        if a not in taken and b not in taken:  # else one cable, listed under two spellings
            links.append(replace(link, a=a, b=b))
            taken |= {a, b}
    guessed = {nodes.get(name, name) for name in plan.switches} - live
    return Topology(
        tuple(links),
        frozenset((guessed | (seen.switches & set(nodes.values()))) - tested),
        racks={nodes.get(name, name): rack for name, rack in plan.racks.items()},
    )


def annotate(seen: Topology, plan: Topology) -> Topology:
    """The live fabric with the plan's labels, and with its cables where nothing was seen."""
    links = []
    for link in seen.links:
        if plan.peer(link.a) == link.b:
            planned = plan.link_at[link.a]
            label, serial = planned.label or link.label, link.serial or planned.serial
            link = replace(link, label=label, serial=serial)
        links.append(link)
    read, switches = seen.switches - seen.unread, seen.switches | plan.switches
    for link in plan.links:
        ends = (link.a, link.b)
        if any(end in seen.link_at for end in ends):
            continue
        # Traffic would be planned across a link between switches, so it must not be known dead.
        trunk = all(end.node in switches for end in ends)
        if not (trunk and any(end.node in read or end in seen.down for end in ends)):
            links.append(link)
    return replace(
        seen,
        links=tuple(links),
        switches=switches,
        unread=seen.unread | (switches - seen.switches),
        racks={**plan.racks, **seen.racks},
    )
