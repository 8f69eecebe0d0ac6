"""From what the user named to the links to prove, their neighbours, and the hosts to visit."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fabricprobe.diagnosis.units import lost_card
from fabricprobe.history.known import Known
from fabricprobe.history.store import History
from fabricprobe.inventory.hosts import HOST_NAME, natural
from fabricprobe.inventory.names import known_as
from fabricprobe.model import InputError
from fabricprobe.model.record import EndRow
from fabricprobe.model.topology import End, Topology

BESIDE = 2  # ports each way: the next cage, and the one above or below
MOST_CANDIDATES = 64
DEVICE = re.compile(
    r"mlx\d|ib[pso]|roce|rxe|bnxt|irdma|rdmap|efa|hfi|ionic"
)  # never a switch's port
PORT = re.compile(r"([^\s:]+)[\s:]+(\S+?)(?::[a-z][a-z-]+)?")  # a finding's id ends in its symptom


class Past:
    """The fabric as history last saw it."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._rows: dict[End, EndRow | None] = {}

    @cached_property
    def ends_on(self) -> dict[str, list[End]]:
        ends = defaultdict(list)
        for end in self.history.last_loaded():
            ends[end.node].append(end)
        return ends

    @cached_property
    def hosts(self) -> list[str]:
        rows = self.rows(ends[0] for ends in self.ends_on.values())
        return [row.node for row in rows.values() if not row.on_switch]

    def rows(self, ends: Iterable[End]) -> dict[End, EndRow]:
        ends = list(ends)
        if new := [end for end in ends if end not in self._rows]:
            found = self.history.readings(new)
            self._rows |= {end: found[end][-1][1] if found.get(end) else None for end in new}
        return {end: row for end in ends if (row := self._rows[end])}

    def peers(self, ends: Iterable[End]) -> list[End]:
        return [row.peer for row in self.rows(ends).values() if row.peer]


@dataclass(frozen=True)
class Subject:
    ends: frozenset[End]  # a host's end stands for its link; no port means the whole node
    known: tuple[Known, ...]
    hosts: list[str]  # those repaired
    candidates: list[str]  # to look at and choose partners from, nearest first

    @property
    def renumbered(self) -> bool:
        """While a card was missing, its host's other ports went by other names."""
        return any(lost_card(one.finding) for one in self.known)

    @property
    def miscabled(self) -> bool:
        return any(one.finding.symptom in ("swapped", "moved", "wrong-rail") for one in self.known)


def find_subject(
    names: Sequence[str], repaired: Sequence[str], pool: Sequence[str], plan: Topology, past: Past
) -> Subject:
    every_host = {*pool, *past.hosts}
    usual = known_as(repaired, every_host)
    named = {End(usual.get(host, host), "") for host in repaired}
    every_host.update(end.node for end in named)
    named |= {end for name in names for end in _ends(name, every_host, plan, past.history)}
    every_host.update(end.node for end in named if DEVICE.match(end.port))
    ends = {
        peer if (peer := [*past.peers([end]), end][0]).node in every_host else end for end in named
    }
    sides = {*named, *ends, *past.peers(ends)}
    whole = {end.node for end in ends if not end.port}
    known = tuple(
        one
        for one in past.history.open_findings()
        if any(link in sides or link.node in whole for link in one.links)
    )
    hosts = sorted({end.node for end in ends} & every_host, key=natural)
    others = [host for host in _nearest(ends, hosts, pool, past) if host not in hosts]
    placed = bool(hosts) or any(end.node in past.ends_on for end in ends)
    return Subject(frozenset(ends), known, hosts, others[: MOST_CANDIDATES if placed else None])


def beside(end: End, ports: Iterable[End]) -> list[End]:
    """Among the ports of its node."""
    row = sorted({end, *ports}, key=lambda other: natural(other.port))
    at = row.index(end)
    return row[max(0, at - BESIDE) : at] + row[at + 1 : at + 1 + BESIDE]


def _ends(name: str, hosts: Collection[str], plan: Topology, history: History) -> list[End]:
    if host := known_as([name], hosts).get(name):
        return [End(host, "")]
    if found := history.find(name):
        if not (links := [link for one in found for link in one.links if link.node]):
            raise InputError(f"{name} is at no one link or host: name its hosts with -w")
        return links
    for link in plan.links:
        if name.lower() in (link.label.lower(), link.serial.lower()) and name:
            ends = [
                End(known_as([e.node], hosts).get(e.node, e.node), e.port) for e in (link.a, link.b)
            ]
            return [end for end in ends if end.node in hosts] or ends
    if closed := history.find(name, closed=True):
        return closed[-1].links
    if (port := PORT.fullmatch(name.strip())) and HOST_NAME.fullmatch(port[1]):
        return [End(known_as([port[1]], hosts).get(port[1], port[1]), port[2])]
    raise InputError(
        f"{name!r} is no finding, cable label or known host: give HOST:PORT, or look it up with"
        " `fabricprobe history findings`"
    )


def _nearest(
    ends: Collection[End], hosts: Sequence[str], pool: Sequence[str], past: Past
) -> list[str]:
    """Those on the same switches, then on the next ones, then those with the closest names."""
    order = {host: index for index, host in enumerate(sorted({*pool, *hosts}, key=natural))}
    here = order[hosts[0]] if hosts else 0
    by_name = sorted(pool, key=lambda host: abs(order[host] - here))
    wired: dict[str, None] = {}
    for layer in _layers(ends, order.keys(), past):
        wired |= dict.fromkeys(host for host in by_name if host in layer)
        if len(wired) > MOST_CANDIDATES:
            break
    return list(wired | dict.fromkeys(by_name))


def _layers(ends: Collection[End], hosts: Collection[str], past: Past) -> Iterator[set[str]]:
    own = [one for end in ends for one in ([end] if end.port else past.ends_on.get(end.node, ()))]
    layer = list(dict.fromkeys(e.node for e in (*own, *past.peers(own)) if e.node not in hosts))
    seen = {*hosts, *layer}
    while layer:
        past.rows(end for switch in layer for end in past.ends_on.get(switch, ()))  # in one query
        further: list[str] = []
        for switch in layer:
            peers = {peer.node for peer in past.peers(past.ends_on.get(switch, ()))}
            further += sorted(peers - seen)
            seen |= peers
            yield peers
        layer = further
