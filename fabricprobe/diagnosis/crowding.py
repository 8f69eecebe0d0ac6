"""Flows that had to cross uplinks may have been slowed there by other people's traffic."""

from collections.abc import Callable, Iterable, Mapping

from fabricprobe.diagnosis.assess import Assessment
from fabricprobe.model.topology import End
from fabricprobe.model.traffic import Flow, Reading

CROWDED = "its flows were slow, but all crossed uplinks that carry other traffic"


def acquit_crowded(
    cases: Iterable[Assessment],
    between: Callable[[Flow], set[End]],
    others_gbps: Callable[[], Mapping[End, float]],
) -> None:
    """Such ports become untested. `others_gbps` asks the switches, so only they call it."""

    def explained(reading: Reading) -> bool:
        missing = reading.flow.gbps - (reading.value or 0)
        return any(others_gbps().get(end, 0) >= missing / 2 for end in between(reading.flow))

    def crowded(readings: list[Reading]) -> bool:
        return all(r.value and not r.flow.local for r in readings) and all(map(explained, readings))

    for case in cases:
        for port, readings in list(case.bad_ports.items()):
            if not case.slow_loopback(port) and crowded(readings):
                del case.bad_ports[port]
                case.untestable[port] = CROWDED
        for pair, readings in list(case.bad_pairs.items()):
            if not any(map(case.slow_loopback, pair)) and crowded(readings):
                del case.bad_pairs[pair]
                case.untestable |= dict.fromkeys(case.ledger.uncleared(readings[0].flow), CROWDED)
        if case.bad_rail and crowded(case.bad_rail):
            case.bad_rail = []
            case.untestable |= dict.fromkeys(case.rail.ports, CROWDED)
