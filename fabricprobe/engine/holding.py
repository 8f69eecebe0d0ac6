"""Takes idle hosts for a load, so that no job and no other run of ours lands on them meanwhile."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from fabricprobe.actions.scheduler import NodeState, Scheduler
from fabricprobe.engine.acting import NO_SCHEDULER, open_scheduler
from fabricprobe.engine.look import Looker
from fabricprobe.engine.options import Target
from fabricprobe.inventory.names import known_as
from fabricprobe.model.steps import Cluster, Output, Step
from fabricprobe.probes.host import Host
from fabricprobe.rules.idle import why_busy

DAEMONS = {"slurmd": "slurm", "kubelet": "kubernetes"}
ADVICE = "no host was loaded, since none could be held ({}); `--scheduler none` loads them unheld"


class OutOfTime(Exception):
    """A flow was about to start after its hosts' hold."""


class Timed:
    """A cluster that starts no flow after a deadline."""

    def __init__(self, cluster: Cluster, holder: "Holder", until_s: float) -> None:
        self.cluster, self.holder, self.until_s = cluster, holder, until_s

    def run(self, steps: Sequence[Step]) -> Iterator[Output]:
        if self.holder.clock_s > self.until_s and any(step.server for step in steps):
            raise OutOfTime
        return self.cluster.run(steps)

    def close(self) -> None:
        self.cluster.close()


class Holder:
    def __init__(self, target: Target, looker: Looker, scheduler: str | None) -> None:
        """With no `scheduler` named, it is the one whose daemon the hosts run."""
        self.target, self.looker, self.visits = target, looker, looker.visits
        self.refused: dict[str, str] = {}  # why, by host
        self._named = NO_SCHEDULER if target.simulated else scheduler
        self._allocated = set(target.slurm_jobs)  # by a job that we run inside
        self._started = time.monotonic()

    @property
    def clock_s(self) -> float:
        return max(self.visits.clock_s, time.monotonic() - self._started)

    def free(self, hosts: Sequence[Host], drained_too: bool = False) -> list[Host]:
        """Those that the scheduler has no work on. Raises SchedulerError."""
        states = self._states(hosts)
        for host, (_, state) in states.items():
            if state.busy:
                self.refused[host.name] = "busy, by the scheduler"
            elif state.drained and not drained_too:
                self.refused[host.name] = "out of service, by the scheduler"
        return [host for host in hosts if host.name not in self.refused]

    @contextmanager
    def take(self, hosts: Sequence[Host], seconds: float) -> Iterator[list[Host]]:
        """Gives those that are ours for so long, after which a flow raises OutOfTime."""
        until_s, cluster = self.clock_s + seconds, self.visits.cluster
        # A drained host gets no work, and one that the scheduler does not know gets none from it.
        nodes = {h: node for h, (node, state) in self._states(hosts).items() if not state.drained}
        with ExitStack() as stack:
            if self._scheduler and nodes:
                last_round_s = self.target.profile.verify.slice_s + 2 * self.looker.timeout_s
                hold = self._scheduler.hold(list(nodes.values()), seconds + last_round_s)
                held = set(stack.enter_context(hold))
                jobs = self._scheduler.jobs
                self.target.slurm_jobs.update(
                    {h.name: jobs[n] for h, n in nodes.items() if n in jobs}
                )
                lost = (host.name for host, node in nodes.items() if node not in held)
                self.refused |= dict.fromkeys(lost, "the scheduler would not hold it")
            ours = self._claim([host for host in hosts if host.name not in self.refused])
            self.visits.cluster = Timed(cluster, self, until_s)
            try:
                yield ours
            finally:
                self.visits.cluster = cluster

    def _claim(self, hosts: list[Host]) -> list[Host]:
        steps = [
            Step(host.name, "claim", (), self.looker.timeout_s, claim=_claim_name(host))
            for host in hosts
        ]
        for output in self.visits.run("Taking hosts", steps):
            if output.status != 0:
                taken = output.status == 1
                reason = "another run of fabricprobe has it" if taken else output.problem
                self.refused[output.step.host] = reason
        self.looker.read_workload(host for host in hosts if host.name not in self.refused)
        for host in hosts:
            if reason := why_busy(host, {}, self.target.profile, self.target.own_job(host.name)):
                self.refused.setdefault(host.name, reason)
        return [host for host in hosts if host.name not in self.refused]

    def _states(self, hosts: Sequence[Host]) -> dict[Host, tuple[str, NodeState]]:
        if not self._scheduler:
            return {}
        states = self._scheduler.states()
        node_of = known_as((name for host in hosts for name in (host.name, host.own_name)), states)
        nodes = {host: node_of.get(host.name) or node_of.get(host.own_name) for host in hosts}
        return {
            host: (node, states[node])
            for host, node in nodes.items()
            if node and node not in self._allocated
        }

    @cached_property
    def _scheduler(self) -> Scheduler | None:
        name = self._named or self._running_here()
        return None if name == NO_SCHEDULER else open_scheduler(name, self.target.inventory)

    def _running_here(self) -> str:
        if self.target.transport == "kubectl":
            return "kubernetes"
        argv = ("pgrep", "-lx", "|".join(DAEMONS))
        steps = [Step(host, "workload", argv, self.looker.timeout_s) for host in self.target.hosts]
        outputs = self.visits.run("Looking for a scheduler", steps)
        seen = {word for output in outputs for word in output.stdout.split()}
        return next((name for daemon, name in DAEMONS.items() if daemon in seen), NO_SCHEDULER)


def _claim_name(host: Host) -> str:
    """The same under any login name, and from inside any pod."""
    return f"fabricprobe {min((nic.state.guid for nic in host.nics), default='')}"
