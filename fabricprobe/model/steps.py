"""Commands for hosts, and what comes back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

PORT = "{port}"  # in a server's argv and its client's, stands for the port that the server got


class Listen(NamedTuple):
    first_port: int
    ready_text: str = ""  # if empty, the server is ready when its TCP port listens


# This and Output are never changed. Freezing them would treble the cost of making one.
@dataclass(slots=True, eq=False)
class Step:
    host: str
    tool: str  # decides the inventory's prefix, and names the step in messages
    argv: tuple[str, ...]
    timeout_s: float
    cpus: str = ""  # a Linux CPU list to run on, which also keeps buffers on that NUMA node
    listen: Listen | None = None
    server: "Step | None" = None  # start once that step listens, and stop it when this one ends
    on_switch: bool = False  # argv is one line for the switch's own shell, and no runner is sent
    # In place of argv: takes this name on the host until the run ends, and exits 1 if it is taken.
    claim: str = ""


Ending = Literal["exited", "timeout", "overflow", "stopped", "unstarted", "lost"]


@dataclass(slots=True)
class Output:
    step: Step
    ending: Ending
    status: int | None = None
    stdout: str = ""
    stderr: str = ""
    clock_s: float = 0.0  # the host's monotonic clock when the step ended
    port: int | None = None

    @property
    def missing(self) -> bool:
        return self.status == 127

    @property
    def problem(self) -> str:
        """Why the step did not succeed, in one line; empty if it did."""
        tool = self.step.tool
        if self.ending in ("lost", "unstarted"):
            return self.stderr
        if self.ending == "timeout":
            return f"{tool} did not end within {self.step.timeout_s:g} s"
        if self.ending == "overflow":
            return f"{tool} printed without end"
        if self.missing:
            return f"{tool} is not installed, or not on PATH"
        if self.ending == "stopped" or self.status == 0:
            return ""
        said = self.stderr.strip().splitlines()[:2] or self.stdout.strip().splitlines()[-1:]
        return f"{tool} exited {self.status}: {' '.join(' '.join(said).split())[:200]}".rstrip(": ")


class Cluster(Protocol):
    def run(self, steps: Sequence[Step]) -> Iterator[Output]:
        """Starts all steps together, and yields one Output for each as it ends.

        While it waits, other lanes go on, and may call this too.
        """

    def close(self) -> None: ...
