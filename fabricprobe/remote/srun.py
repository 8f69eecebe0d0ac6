"""The srun transport: one step of a job of ours carries the runner to all its nodes."""

import os
import re
import threading
from collections.abc import Callable, Sequence

from fabricprobe.inventory.allocation import without_defaults
from fabricprobe.inventory.cluster import Tools
from fabricprobe.inventory.hosts import expand, fold
from fabricprobe.inventory.names import known_as
from fabricprobe.inventory.profile import Deadlines
from fabricprobe.model import InputError
from fabricprobe.probes import slurm_state
from fabricprobe.probes.slurm_state import Job
from fabricprobe.remote.calls import call
from fabricprobe.remote.cluster import RealCluster
from fabricprobe.remote.pipes import Pipe, Refused, one_line
from fabricprobe.remote.srun_step import Channel, SrunStep
from fabricprobe.remote.switches import SwitchShells

ATTEMPTS = 3
_FAILED = re.compile(r"Task launch for \S+ failed on node (\S+): (.*)")


def command(job: Job, nodes: Sequence[str], gpus: int) -> list[str]:
    """One task a node, with all that the job has there, and beside any other step of it."""
    return [
        *("srun", *job.selection, "--job-name=fabricprobe", f"--nodelist={fold(nodes)}"),
        *(f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"),
        *("--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--chdir=/"),
        *("--kill-on-bad-exit=0", "--wait=0", "--no-kill"),  # one node's loss is not the step's
        *([f"--gpus-per-node={gpus}"] if gpus else []),  # or it inherits the job's --gpus-per-task
    ]


class Srun:
    own_deadline = True

    def __init__(
        self, hosts: Sequence[str], job_of: Callable[[str], str], tools: Tools, deadlines: Deadlines
    ) -> None:
        self._hosts, self._job_of, self._deadlines = hosts, job_of, deadlines
        # A Python that is a whole command, as into a container, is for the runner alone.
        self._python = tools.python if len(tools.python) == 1 else ("python3",)
        self._env = without_defaults(os.environ)
        self._reached: dict[str, Channel | str] = {}  # or why not
        self._steps: list[SrunStep] = []
        self._lock, self._closed = threading.Lock(), False

    def __call__(self, host: str, command: str) -> Pipe:
        with self._lock:
            if host not in self._reached:
                job = self._job_of(host)
                alike = [
                    h for h in self._hosts if h not in self._reached and self._job_of(h) == job
                ]
                try:
                    self._reached |= self._reach(job, alike)
                except Refused as refusal:
                    self._reached |= dict.fromkeys(alike, str(refusal))
        if isinstance(channel := self._reached[host], str):
            raise Refused(channel)
        channel.command = command.encode()
        return channel

    def close(self) -> None:
        self._closed = True
        while self._steps:
            self._steps.pop().close()

    def _reach(self, job: str, hosts: Sequence[str]) -> dict[str, Channel | str]:
        found = self._describe(job)
        try:
            gpus = {node: count for nodes, count in found.gpus.items() for node in expand(nodes)}
        except InputError as error:
            raise Refused(f"scontrol: {error}") from None
        node_of = known_as(hosts, gpus)
        nodes = set(node_of.values())
        counts = {gpus[node] for node in nodes}
        outcomes = self._start(found, nodes, counts.pop() if len(counts) == 1 else 0)
        reached: dict[str, Channel | str] = {}
        for host in hosts:
            outside = f"it is not a node of Slurm job {job}"
            reached[host] = outcomes[node_of[host]] if host in node_of else outside
            if host in node_of and isinstance(reached[host], Channel):
                outcomes[node_of[host]] = f"it is the same node as {host}"
        return reached

    def _describe(self, job: str) -> Job:
        if not job:
            raise Refused("srun reaches only the nodes of our own job")
        done = call(slurm_state.job_command(job), Refused, self._deadlines.fabric_s, self._env)
        if not (found := slurm_state.parse_job(done.stdout, job)):
            raise Refused(f"Slurm job {job}: {one_line(done.stderr or 'it is not running')}")
        return found

    def _start(self, job: Job, nodes: set[str], gpus: int) -> dict[str, Channel | str]:
        """A step needs all its nodes to start, so it is made again without those that do not."""
        failed: dict[str, Channel | str] = {}
        reason = "the run ended"
        for _ in range(ATTEMPTS):
            if self._closed or not (left := list(nodes - failed.keys())):
                break
            step = SrunStep(command(job, left, gpus), self._python, len(left), self._env)
            self._steps.append(step)
            if step.started(self._deadlines.command_s):
                return dict.fromkeys(left, reason) | step.channels | failed
            said, greeted = "\n".join(step.said.copy()), set(step.channels)
            late = f"srun started nothing there within {self._deadlines.command_s:g} s"
            reason = one_line(said or late)
            named = {node: f"srun: {why}" for node, why in _FAILED.findall(said) if node in nodes}
            failed |= named or {node: reason for node in left if node not in greeted}
            if step in self._steps:
                self._steps.remove(step)
                step.close(wait=False)
        return dict.fromkeys(nodes, reason) | failed


class SrunCluster(RealCluster):
    def __init__(
        self, srun: Srun, tools: Tools, deadlines: Deadlines, switches: SwitchShells | None = None
    ) -> None:
        super().__init__(srun, tools, deadlines, switches=switches)
        self._srun = srun

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._srun.close()
