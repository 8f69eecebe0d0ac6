"""Finds the InfiniBand subnets of the tested ports, and asks each one through one of its hosts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from fabricprobe.engine.visits import Visits
from fabricprobe.model.lanes import Turns
from fabricprobe.model.steps import Output, Step
from fabricprobe.probes import ibnetdiscover, sminfo
from fabricprobe.probes.ibstat import PortState
from fabricprobe.probes.subnet import Node, Scan
from fabricprobe.probes.text import Unreadable

Item = TypeVar("Item")
TRIES = 3  # hosts, for one query
AT_ONCE = 4  # queries of one subnet; its management packets have no flow control
STEP_BYTES = 6_000_000  # well under what the runner takes from a step


class Source(NamedTuple):
    host: str
    port: PortState


@dataclass(eq=False)
class Subnet:
    sources: list[Source]  # best first
    scan: Scan = field(default_factory=Scan)


class Switch(NamedTuple):
    subnet: Subnet
    node: Node


class Query(NamedTuple):
    subnet: Subnet
    tool: str
    command: Callable[[str, int], tuple[str, ...]]  # given the local device and port
    about: int = 0  # for the caller, to tell its queries apart


class Answer(NamedTuple):
    query: Query
    source: Source
    output: Output

    @property
    def text(self) -> str:
        """Timeouts and failed queries are on standard error."""
        return f"{self.output.stdout}\n{self.output.stderr}"


def said_something(output: Output) -> bool:
    return bool(output.stdout) or not output.problem


def spread(items: Sequence[Item]) -> list[Item]:
    """The first, last and middle ones go first, since neighbours share a leaf and its troubles."""
    ahead = (0, len(items) - 1, len(items) // 2) if items else ()
    return [items[index] for index in dict.fromkeys((*ahead, *range(len(items))))]


def shares(items: Sequence[Item], bytes_each: int) -> list[Sequence[Item]]:
    """Divides a subnet's switches among steps, each of which asks one after another."""
    size = max(1, min(-(-len(items) // AT_ONCE), STEP_BYTES // bytes_each))
    return [items[start : start + size] for start in range(0, len(items), size)]


class Asker:
    def __init__(self, visits: Visits, timeout_s: float) -> None:
        self.visits, self.timeout_s = visits, timeout_s
        self.refusal = ""  # why the first host that could not ask was unable to
        self.shown_access = False
        self._turns = Turns()  # so that AT_ONCE holds for all lanes together

    def ask(
        self,
        title: str,
        queries: Sequence[Query],
        useful: Callable[[Output], bool] = said_something,
    ) -> Iterator[Answer]:
        """One answer for each query: a useful one if any of a few hosts gets it."""
        by_subnet = defaultdict(list)
        for query in queries:
            by_subnet[query.subnet].append(query)
        for start in range(0, max(map(len, by_subnet.values()), default=0), AT_ONCE):
            batch = [q for own in by_subnet.values() for q in own[start : start + AT_ONCE]]
            with self._turns.take():
                answers = self._ask_together(title, batch, useful)
            yield from answers

    def find(self, sources: Sequence[Source]) -> list[Subnet]:
        """Asks a few hosts at a time, until every port is placed or two turns find nothing."""
        subnets: list[Subnet] = []
        asked: set[str] = set()
        managers: set[str] = set()
        unplaced, barren = list(sources), 0
        while barren < 2:
            hosts = {source.host: None for source in unplaced if source.host not in asked}
            few = spread([host for host in hosts if host not in self.visits.lost])[:TRIES]
            if not few:
                break
            asked.update(few)
            groups = self._by_manager([s for host in few for s in unplaced if s.host == host])
            new = {Subnet(group): name for name, group in groups.items() if name not in managers}
            known = len(subnets)
            for subnet, scan in self.scan(list(new)).items():
                guids = {row.near.guid for row in scan.rows}
                own = spread([source for source in unplaced if source.port.guid in guids])
                if own:  # if not, another name for the same subnet came first
                    subnets.append(Subnet(list(dict.fromkeys(subnet.sources[:1] + own)), scan))
                    managers.add(new[subnet])
                    unplaced = [source for source in unplaced if source.port.guid not in guids]
            barren += len(subnets) == known
        return subnets

    def scan(self, subnets: Sequence[Subnet]) -> dict[Subnet, Scan]:
        """The subnets in which a link was seen."""
        queries = [Query(subnet, "ibnetdiscover", ibnetdiscover.command) for subnet in subnets]
        scans = {}
        for answer in self.ask("Scanning the fabric", queries, _has_links):
            try:
                scan = ibnetdiscover.parse(answer.text)
            except Unreadable:
                scan = Scan()
            if any(row.far for row in scan.rows):
                scans[answer.query.subnet] = scan
            else:
                self.refusal = answer.output.problem or "ibnetdiscover found no link"
                self.shown_access &= not answer.output.missing  # no tools is no access
        return {subnet: scans[subnet] for subnet in subnets if subnet in scans}

    def _by_manager(self, sources: Sequence[Source]) -> dict[str, list[Source]]:
        steps = {self._step(source, "sminfo", sminfo.command): source for source in sources}
        names = {}
        for output in self.visits.run("Finding the subnets", list(steps)):
            source = steps[output.step]
            try:
                names[source] = sminfo.parse(output.stdout)
                self.shown_access = True
            except Unreadable as error:
                self.refusal = self.refusal or output.problem or str(error)
                if "failed: query" in output.stdout + output.stderr:
                    names[source] = (
                        source.port.name
                    )  # the manager is silent, but switches may not be
        groups = defaultdict(list)
        for source in filter(names.__contains__, sources):
            groups[names[source]].append(source)
        return groups

    def _ask_together(
        self, title: str, queries: Sequence[Query], useful: Callable[[Output], bool]
    ) -> list[Answer]:
        hosts = {query.subnet: self._candidates(query.subnet) for query in queries}
        answers: dict[int, Answer] = {}
        pending = dict(enumerate(queries))
        for turn in range(TRIES):
            steps = {
                self._step(sources[turn], query.tool, query.command): (number, sources[turn])
                for number, query in pending.items()
                if turn < len(sources := hosts[query.subnet])
            }
            for output in self.visits.run(title, list(steps)) if steps else ():
                number, source = steps[output.step]
                answer = Answer(pending[number], source, output)
                if output.ending != "lost" and useful(output):
                    answers[number] = answer
                    known = pending.pop(number).subnet.sources
                    known.insert(0, known.pop(known.index(source)))
                else:
                    answers.setdefault(number, answer)
        return [answers[number] for number in sorted(answers)]

    def _candidates(self, subnet: Subnet) -> list[Source]:
        found: dict[str, Source] = {}
        for source in subnet.sources:
            if len(found) < TRIES and source.host not in self.visits.lost:
                found.setdefault(source.host, source)
        return list(found.values()) or subnet.sources[:1]

    def _step(
        self, source: Source, tool: str, command: Callable[[str, int], tuple[str, ...]]
    ) -> Step:
        argv = command(source.port.device, source.port.number)
        return Step(source.host, tool, argv, self.timeout_s)


def _has_links(output: Output) -> bool:
    return "\n[" in output.stdout
