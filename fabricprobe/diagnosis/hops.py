"""What the flows across uplinks have proven, and what they hold against each hop."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from fabricprobe.model.result import Evidence
from fabricprobe.model.topology import Hop
from fabricprobe.model.traffic import Flow, Port

Symptom = Literal["slow", "dead", "unused"]
ALL_UPLINKS = "uplinks"  # in place of a port, for all those of a leaf or a pod


@dataclass(frozen=True, slots=True, eq=False)
class Strike:
    """One of these hops held traffic back."""

    hops: tuple[Hop, ...]
    evidence: tuple[Evidence, ...]
    turn: int
    counts: bool  # contention was ruled out
    symptom: Symptom = "slow"
    flow: Flow | None = None  # if one flow showed it


class HopLedger:
    """One good result clears a hop, and strikes in `needed` rounds convict one never cleared."""

    def __init__(self, needed: int) -> None:
        self.needed = needed
        self.proven: set[Hop] = set()
        self.against: dict[Hop, list[Strike]] = defaultdict(list)

    def clear(self, hops: Iterable[Hop]) -> None:
        for hop in hops:
            self.proven.add(hop)
            self.against.pop(hop, None)

    def strike(self, strike: Strike) -> None:
        for hop in strike.hops:
            if hop not in self.proven:
                self.against[hop].append(strike)

    def withdraw(self, ports: Collection[Port]) -> None:
        def stands(strike: Strike) -> bool:
            return not strike.flow or all(port not in ports for port, _ in strike.flow.ends)

        kept = ((hop, list(filter(stands, strikes))) for hop, strikes in self.against.items())
        self.against = defaultdict(list, {hop: strikes for hop, strikes in kept if strikes})

    def convicted(self, hop: Hop) -> bool:
        strikes = self.against.get(hop)
        return bool(strikes and len({s.turn for s in strikes if s.counts}) >= self.needed)

    def explained(self, strike: Strike) -> bool:
        return any(map(self.convicted, strike.hops))

    @property
    def suspects(self) -> list[Hop]:
        return [
            hop for hop, strikes in self.against.items() if not all(map(self.explained, strikes))
        ]
