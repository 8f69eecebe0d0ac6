"""What the engine asks of a fabric's switches, whichever kind they are."""

from collections.abc import Collection, Container
from typing import NamedTuple, Protocol

from fabricprobe.model.result import Check
from fabricprobe.model.topology import End, Topology
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import Module


class Carried(NamedTuple):
    """A port's byte counters."""

    sent: int
    received: int
    clock_s: float  # comparable only with other readings of the same port


class Switches(Protocol):
    """Access that was never there goes in a check's `left_out`; a failed query is untested."""

    def topology(self, check: Check) -> Topology:
        """Asked first, and once. Tested host ports are named as in the result."""

    def counters(self, check: Check, only: Container[str] | None = None) -> dict[End, Counters]:
        """The error and congestion counters of linked ports: on all switches, or on `only`."""

    def carried(self, switches: Collection[str]) -> dict[End, Carried]:
        """Asked between rounds, so it is the cheapest query there is."""

    def modules(self, suspects: Collection[End], check: Check) -> dict[End, Module]:
        """Those of the suspect ports, and all others where that costs no more."""
