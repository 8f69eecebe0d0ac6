"""A leg is all the uplinks of a leaf or a pod, in one direction."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import permutations

from fabricprobe.diagnosis.hops import ALL_UPLINKS
from fabricprobe.model.topology import End, Hop
from fabricprobe.model.traffic import Flow
from fabricprobe.planning.routes import Group, Routes

Leg = tuple[Group, bool]  # and whether upward
FAR_WORSE = 0.8


def legs_of(flow: Flow, routes: Routes) -> list[Leg]:
    ups, downs = routes.crossed(flow.source, flow.target)
    return [(group, True) for group in ups] + [(group, False) for group in downs]


def short_columns(
    groups: list[Group], column: Mapping[str, str], routes: Routes
) -> dict[Group, set[str]]:
    """The columns to which a group has less capacity than its tier, or a pod than to the rest."""
    gbps: dict[tuple[Group, str], float] = defaultdict(float)
    widest: dict[tuple[int, str], float] = defaultdict(float)
    for group in groups:
        for hop in group.up:
            name = column[hop.receiver.node]
            gbps[group, name] += routes.gbps(hop)
            widest[group.tier, name] = max(widest[group.tier, name], gbps[group, name])
    for tier, name in widest:
        if tier > 1:  # as when a core is gone, and all pods lack it alike
            widest[tier, name] = max(other for (at, _), other in widest.items() if at == tier)
    return {
        group: {
            name
            for (tier, name), most in widest.items()
            if tier == group.tier and gbps[group, name] < most
        }
        for group in groups
    }


def bundle(group: Group, upward: bool) -> Hop:
    hop = Hop(End(group.up[0].sender.node, ALL_UPLINKS), End("", ""))
    return hop if upward else hop.reverse


def hops_of(group: Group, upward: bool) -> list[Hop]:
    return group.up if upward else [hop.reverse for hop in group.up]


def upper_switch(hop: Hop, leg: Leg) -> str:
    return (hop.receiver if leg[1] else hop.sender).node


def chains(hops: list[Hop], leaves: set[str]) -> Iterator[list[Hop]]:
    """Hops that follow one another above the leaves: the slowest of them starves the rest."""
    left = list(hops)
    while left:
        chain = [left.pop()]
        for hop in chain:
            joined = [
                other
                for other in left
                if {hop.receiver.node} - leaves == {other.sender.node}
                or {hop.sender.node} - leaves == {other.receiver.node}
            ]
            left = [other for other in left if other not in joined]
            chain += joined
        yield chain


def held_back_by(
    routes: Iterable[list[Leg]],
    starved: Container[Hop],
    share: Mapping[Hop, float],
    column: Mapping[str, str],
) -> dict[Hop, list[Hop]]:
    """For each starved hop, those far worse in its column that some of its flows also crossed.

    One bad route among several is enough to starve it, on all of them alike.
    """
    worse: dict[Hop, list[Hop]] = defaultdict(list)
    for route in routes:
        on_route = [
            (leg, hop, column[upper_switch(hop, leg)])
            for leg in route
            for hop in hops_of(*leg)
            if hop in starved
        ]
        for (leg, hop, own), (other_leg, other, theirs) in permutations(on_route, 2):
            if leg != other_leg and own == theirs and share[other] < FAR_WORSE * share[hop]:
                worse[hop].append(other)
    return worse


def rival_pods(plane: Group, suspects: Container[Hop], column: Mapping[str, str]) -> list[Group]:
    """Where leaves of several pods are in doubt in one column, those of one may only be starved
    by another's. A round within each pod tells which."""
    pods: dict[str, set[Group | None]] = defaultdict(set)
    for leaf in (group for group in plane.walk() if not group.children):
        for hop in leaf.up:
            if hop in suspects or hop.reverse in suspects:
                pods[column[hop.receiver.node]].add(leaf.parent)
    rivals = {pod for some in pods.values() if len(some) > 1 for pod in some}
    return [group for group in plane.walk() if group in rivals]
