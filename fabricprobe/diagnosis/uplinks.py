"""Puts the strikes against uplinks into words."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import chain

from fabricprobe.diagnosis.blame import Trial, blame
from fabricprobe.diagnosis.findings import MOST_EVIDENCE
from fabricprobe.diagnosis.hops import ALL_UPLINKS, HopLedger, Strike
from fabricprobe.inventory.hosts import fold
from fabricprobe.model.result import Check, Finding, Suspect
from fabricprobe.model.topology import Hop, Topology
from fabricprobe.model.traffic import Flow, Reading

NOISE = 1e-6  # the ledger has already ruled out chance
MANY_LEAVES = 3  # that fail as a whole have a cause above them
SAYS = {
    "slow": "carries less than its rate",
    "dead": "has a link, but carries no traffic",
    "unused": "got no traffic while the uplinks beside it were full",
}
RESEAT = "Clean and reseat both ends of the cable."


def explain_uplinks(
    ledger: HopLedger,
    topology: Topology,
    tier: Mapping[str, int],
    small_messages: Mapping[Flow, Reading],
) -> Iterator[Finding]:
    convicted = [hop for hop in ledger.against if ledger.convicted(hop)]
    if not convicted:
        return
    strikes = list(dict.fromkeys(strike for hop in convicted for strike in ledger.against[hop]))
    trials = [Trial(tuple(filter(ledger.convicted, strike.hops)), True) for strike in strikes]
    trials += [Trial((hop,), False) for hop in ledger.proven] * ledger.needed
    causes = blame(trials, NOISE)
    named = (hop for found in causes for hop in found.rivals[0] if ledger.convicted(hop))
    settled = ledger.proven.union(*((hop, hop.reverse) for hop in named))
    whole: list[tuple[list[Hop], list[Strike]]] = []
    for found in causes:
        own = sorted((strikes[index] for index in found.bad), key=_strongest_first)
        # A whole device's hops include those that no flow took.
        rivals = [list(filter(ledger.convicted, rival)) for rival in found.rivals]
        hops = [hop for rival in rivals for hop in rival]
        if any(map(_is_bundle, hops)):
            whole.append((hops, own))
        elif found.node and len({frozenset(hop) for hop in rivals[0]}) > 2:
            for link in dict.fromkeys(map(frozenset, rivals[0])):  # they are folded later
                ways = [hop for hop in rivals[0] if set(hop) == link]
                against = [strike for hop in ways for strike in ledger.against[hop]]
                others = _companions(against, settled)
                yield _link(ways, others, against, tier, small_messages)
        else:
            others = _companions(own, settled)
            yield _link(hops, others, own, tier, small_messages)
    yield from _whole_leaves(whole, ledger.proven, topology, tier)


def _whole_leaves(
    whole: list[tuple[list[Hop], list[Strike]]],
    proven: Collection[Hop],
    topology: Topology,
    tier: Mapping[str, int],
) -> list[Finding]:
    """Many that fail have their cause above them, unless another does well through it."""

    def above(hops: list[Hop]) -> set[str]:
        return {hop.receiver.node for hop in _uplinks_of(_switches(hops), topology, tier)}

    firsts = [hops[0] for hops, _ in whole]
    good = list(filter(_is_bundle, proven))
    if len(_switches(firsts)) >= MANY_LEAVES and above(firsts).isdisjoint(above(good)):
        hops = [hop for hops, _ in whole for hop in hops]
        return [_all_uplinks(hops, [s for _, own in whole for s in own], topology, tier, True)]
    return [_all_uplinks(hops, own, topology, tier, False) for hops, own in whole]


def _companions(strikes: list[Strike], settled: Collection[Hop]) -> list[Hop]:
    """If every flow also crossed some other unproven hop, those could be the bad ones instead."""
    beside = [[hop for hop in s.hops if hop not in settled] for s in strikes if s.flow]
    return [hop for hop, _ in Counter(chain(*beside)).most_common()] if all(beside) else []


def explain_doubts(ledger: HopLedger, busy: Collection[Hop], unfinished: str, check: Check) -> None:
    """What is neither cleared nor convicted. Beside other traffic, a slow reading says nothing."""
    for hop in ledger.suspects:
        end, strikes = hop.sender if hop.sender.node else hop.receiver, ledger.against[hop]
        port = None if end.port == ALL_UPLINKS else end.port
        if unfinished or any(strike.symptom == "dead" for strike in strikes):
            reason = unfinished or "no retest was left to try"
            check.skip(end.node, port, f"its uplink was still in doubt when {reason}")
        elif not any(h in busy or h.reverse in busy for strike in strikes for h in strike.hops):
            what = f"The uplink at {end}" if port else f"The uplinks of {end.node}"
            summary = f"{what} seemed slow, and no retest could settle it."
            action = "Test again with more hosts under its leaf, and with no other traffic."
            suspects = (Suspect("unknown", end.node, port),)
            seen = tuple(item for strike in strikes for item in strike.evidence)[:MOST_EVIDENCE]
            check.findings.append(
                Finding(str(end), "unsettled", "warning", summary, action, suspects, seen)
            )


def _link(
    hops: list[Hop],
    others: list[Hop],
    strikes: list[Strike],
    tier: Mapping[str, int],
    small_messages: Mapping[Flow, Reading],
) -> Finding:
    upward = [min(h, h.reverse, key=lambda way: tier[way.sender.node]) for h in (*hops, *others)]
    links = list(dict.fromkeys(upward))
    lower, upper = links[0]
    symptom = strikes[0].symptom
    one_way = "" if len(hops) > len(set(upward[: len(hops)])) else f" from {hops[0].sender.node}"
    summary = f"The uplink from {lower} to {upper} {SAYS[symptom]}{one_way}."
    suspects = [Suspect("cable", *link.sender, *link.receiver) for link in links[:3]]
    action = RESEAT
    if len(links) > 1:
        summary += f" No flow could tell it from {', or '.join(map(str, links[1:]))}."
        action = "Move one of these cables to spare ports, and test again to see which it is."
    elif symptom == "unused":
        suspects = [Suspect("config", *lower, *upper), Suspect("port", *lower, *upper)]
        action = "Check that both ports take part in routing, and that ECMP hashes on UDP ports."
    if small := next(
        (small_messages[s.flow] for s in strikes if s.flow and s.flow in small_messages), None
    ):
        summary += f" Small messages pass ({small.value:g} us)."
        suspects = [Suspect("config", *lower, *upper), *suspects[:2]]
        action = f"Check that the MTU of both ports is no smaller than the hosts'. {action}"
    ends = ({port.end for port, _ in s.flow.ends} if s.flow else set() for s in strikes)
    ports = set.intersection(*ends)
    return Finding(
        str(lower),
        "size" if small else symptom,
        "warning" if symptom == "unused" else "fault",
        summary,
        action,
        tuple(suspects),
        tuple(item for strike in strikes for item in strike.evidence)[:MOST_EVIDENCE],
        (*(link.sender for link in links[1:]), *sorted(ports)),
    )


def _strongest_first(strike: Strike) -> tuple[bool, bool]:
    return not strike.counts, strike.symptom == "unused"


def _is_bundle(hop: Hop) -> bool:
    return any(end.port == ALL_UPLINKS for end in hop)


def _uplinks_of(switches: list[str], topology: Topology, tier: Mapping[str, int]) -> list[Hop]:
    trunks = (hop for switch in switches for hop in topology.trunks(switch))
    return [hop for hop in trunks if tier[hop.receiver.node] > tier[hop.sender.node]]


def _switches(hops: list[Hop]) -> list[str]:
    return list(dict.fromkeys(end.node for hop in hops for end in hop if end.node))


def _all_uplinks(
    hops: list[Hop], strikes: list[Strike], topology: Topology, tier: Mapping[str, int], many: bool
) -> Finding:
    switches = _switches(hops)
    up = _uplinks_of(switches, topology, tier)
    how = "fail" if strikes[0].symptom == "dead" else "are slow"
    where, suspects = " or ".join(switches), switches
    action = "Compare the uplinks' MTU, routes and queue settings with those of a good switch."
    if many:
        where, suspects = fold(switches), list(dict.fromkeys(hop.receiver.node for hop in up))
        action = f"Look at the switches above them all: {fold(suspects)}. {action}"
    return Finding(
        f"{switches[0]} {ALL_UPLINKS}",
        strikes[0].symptom,
        "fault",
        f"Flows between good ports {how} across the uplinks of {where}, and no counter singles"
        " one out.",
        action,
        (*(Suspect("switch", switch) for switch in suspects[:2]), Suspect("config", suspects[0])),
        tuple(item for strike in strikes for item in strike.evidence)[:MOST_EVIDENCE],
        tuple(hop.sender for hop in up),
    )
