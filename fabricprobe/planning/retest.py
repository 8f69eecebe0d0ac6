"""Plans the rounds that settle doubts."""

from collections.abc import Iterable, Sequence

from fabricprobe.model.traffic import BANDWIDTH_TOOLS, Doubt, Flow, Port
from fabricprobe.planning.rounds import Round, stays_local

FEW_DOUBTS = 3  # these are tried one at a time straight away


class Retester:
    """Many doubts are tried at once while that clears them, and then one at a time.

    A good reading clears a doubt whatever ran beside it. A slow one convicts only if it ran alone,
    so `width` bounds the doubts in a round whose flows may cross uplinks.
    """

    def __init__(self) -> None:
        self.width: int | None = None
        self._crossing = 0

    def plan(self, doubts: Sequence[Doubt], loopbacks: Iterable[Port] = ()) -> Round:
        width = self.width or len(doubts)
        if doubts and doubts[0].tool not in BANDWIDTH_TOOLS:
            width = len(doubts)  # pings and latency tests are too light to slow each other
        elif len(doubts) <= FEW_DOUBTS:
            width = 1
        planned = Round()
        self._crossing = 0
        for doubt in doubts:
            flows = _flows(doubt, planned)
            crosses = not all(map(stays_local, flows))
            if not crosses or self._crossing < width:
                self._crossing += crosses
                for flow in filter(planned.fits, flows):
                    planned.add(flow)
        for port in loopbacks:
            if planned.fits(flow := Flow(BANDWIDTH_TOOLS[0], port, port)):
                planned.add(flow)
        return planned

    def learn(self, share_passed: float) -> None:
        self.width = max(1, self._crossing * 2 if share_passed >= 0.5 else self._crossing // 4)


def _flows(doubt: Doubt, planned: Round) -> list[Flow]:
    """Each port serves one doubt a round, so that no partner is slowed by another's flow."""
    if doubt.flow:
        busy = planned.uses(doubt.flow.source) or planned.uses(doubt.flow.target)
        return [] if busy else [doubt.flow]
    if planned.uses(doubt.port):
        return []
    flows = []
    taken: list[Port] = []
    for direction, partners in doubt.partners:
        free = [port for port in partners if not planned.uses(port)]
        if partner := next((port for port in free if port not in taken), free[0] if free else None):
            taken.append(partner)
            ends = (doubt.port, partner) if direction == "send" else (partner, doubt.port)
            flows.append(Flow(doubt.tool, *ends))
    return flows
