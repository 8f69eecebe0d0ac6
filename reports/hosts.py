"""The hosts that a job may use, and those to exclude, in the forms that launchers take."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from fabricprobe.inventory.hosts import expand, fold
from fabricprobe.model import InputError
from fabricprobe.model.result import Finding, Result, Suspect

FILES = ("good-hosts.txt", "exclude.txt")
BOOKKEEPING = ("history", "actions")  # a gap in these leaves no host untested


@dataclass(frozen=True, slots=True)
class Usable:
    good: list[str]
    exclude: list[str]  # all the others
    shared_faults: list[str]  # the ids of those that are not on hosts or their own links


class _Places:
    def __init__(self, result: Result) -> None:
        self.hosts = expand(result.run["hosts"])
        self._tested = set(self.hosts)
        self._behind: dict[tuple[str | None, str | None], set[str]] = defaultdict(set)
        self._ends = result.ends
        for row in result.ends:
            if row.peer and row.node in self._tested:
                self._behind[row.peer].add(row.node)
                self._behind[row.peer.node, None].add(row.node)

    @cached_property
    def _far(self) -> dict[tuple[str | None, str | None], str]:
        return {row.end: row.peer.node for row in self._ends if row.peer}

    def at(self, node: str | None, port: str | None) -> set[str]:
        """The hosts of that name or range, or at the other end of that switch's port."""
        if node in self._tested:
            return {node}
        if port and (node, port) in self._behind:
            return self._behind[node, port]
        try:
            return self._tested.intersection(expand(node or ""))
        except InputError:  # a switch may have any name
            return set()

    def named(self, suspect: Suspect) -> set[str]:
        if suspect.part == "switch":
            return set()
        return self.at(suspect.node, suspect.port) | self.at(suspect.peer_node, suspect.peer_port)

    def under(self, node: str | None, port: str | None) -> set[str]:
        """A leaf and its uplinks serve its own hosts. Whatever else it is, any host may need it."""
        switches = (node, self._far.get((node, port)))
        own = (self._behind.get((switch, None), ()) for switch in switches)
        return set().union(*own) or self._tested


def usable(result: Result) -> Usable | None:
    """A host is good if no fault and no gap in the tests can touch it."""
    if result.run.get("command") != "accept" or not result.run.get("hosts"):
        return None
    places, bad, shared = _Places(result), set[str](), []

    def touched(finding: Finding) -> set[str]:
        first = finding.suspects[0]
        hosts = places.named(first) or places.under(first.node, first.port)
        return hosts.union(*map(places.named, finding.suspects))

    for finding in result.findings:
        if finding.severity == "fault" and not places.named(finding.suspects[0]):
            shared.append(finding.id)
    for check in result.checks:  # a finding of one part may stand for the links of several hosts
        for finding in check.findings:
            bad |= touched(finding) if finding.severity == "fault" else set()
        for gap in () if check.name in BOOKKEEPING else check.untested:
            bad |= places.at(gap.node, gap.port) or places.under(gap.node, gap.port)
    good = [host for host in places.hosts if host not in bad]
    return Usable(good, [host for host in places.hosts if host in bad], shared)


def lines(result: Result) -> list[str]:
    if not (found := usable(result)):
        return []
    label = " (simulated)" * result.simulated
    said = ["", f"Good hosts{label}: {fold(found.good)}", f"Exclude{label}: {fold(found.exclude)}"]
    if found.shared_faults:
        said.insert(1, "A fault is in what hosts share, so all that it can touch are excluded.")
    return [line.rstrip() for line in said]


def files(result: Result) -> dict[str, str]:
    """A host on each line. No launcher must be given simulated ones."""
    if result.simulated or not (found := usable(result)):
        return {}
    texts = ("".join(f"{host}\n" for host in hosts) for hosts in (found.good, found.exclude))
    return dict(zip(FILES, texts, strict=True))
