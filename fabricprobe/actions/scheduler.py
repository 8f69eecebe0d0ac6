"""What we need of Slurm or Kubernetes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol


class SchedulerError(Exception):
    """The scheduler refused, or did not answer. The message is one line that says why."""


@dataclass(frozen=True, slots=True)
class NodeState:
    busy: bool  # it runs someone's work
    drained: bool  # or down, or cordoned: the scheduler starts nothing on it
    reason: str = ""
    ours: bool = False  # we drained it, and nobody has changed that since


class Scheduler(Protocol):
    jobs: dict[str, str]  # by node: the Slurm job with which we hold it now

    def states(self) -> dict[str, NodeState]:
        """Of every node that it knows."""

    def drain(self, node: str, reason: str) -> None: ...

    def resume(self, node: str) -> None: ...

    def hold(self, nodes: Sequence[str], seconds: float) -> AbstractContextManager[list[str]]:
        """Keeps new work off those of the nodes that are idle, and gives them. It never waits.

        No two holders get the same node, and a hold ends by itself if its holder is killed.
        """
