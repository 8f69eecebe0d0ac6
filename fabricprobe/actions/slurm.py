"""Slurm, through its commands. Draining needs an operator's rights; all else needs none."""

import math
import os
import re
import select
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from fabricprobe.actions.scheduler import NodeState, SchedulerError
from fabricprobe.inventory.allocation import without_defaults
from fabricprobe.inventory.hosts import expand, fold
from fabricprobe.model import InputError
from fabricprobe.probes import slurm_state
from fabricprobe.probes.slurm_state import Member
from fabricprobe.probes.text import Unreadable
from fabricprobe.remote.calls import call

PATIENCE_S = 120  # salloc also waits for the nodes' prologs
# Slurm adds to the reason of a node that is off or rebooted for its repair. Any other change makes
# the drain another's.
OURS = re.compile(r"fabricprobe: \[[^\]]*\]( : (reboot [a-z ]+|not responding))*", re.IGNORECASE)
LONGEST_REASON = 200
# A node with any other flag is promised to a job, reserved, silent, asleep or about to reboot.
FREE = {"idle", "cloud", "dynamic", "dynamic_norm", "dynamic_future"}
TAKEN = re.compile("nodes are busy|insufficient priority|node not available|reservation is in use")
LEAST_PRIORITY = 2147483645
# salloc gives the nodes back when this ends, and it ends when its input does: when we do.
HOLDER = ("sh", "-c", 'echo "$SLURM_JOB_ID $SLURM_JOB_NODELIST"; exec cat')


class Slurm:
    def __init__(self) -> None:
        self.jobs: dict[str, str] = {}

    def states(self) -> dict[str, NodeState]:
        return {member.node: _state(member) for member in _members()}

    def drain(self, node: str, reason: str) -> None:
        if (state := _state_of(node)).drained and not state.ours:
            raise SchedulerError(f"someone else has it down or drained: {state.reason}")
        plain = re.sub(r"[^\w .,:/+@-]", "_", reason, flags=re.ASCII)[:LONGEST_REASON]
        _update(node, "State=DRAIN", f"Reason=fabricprobe: [{plain}]")

    def resume(self, node: str) -> None:
        if (state := _state_of(node)).ours:
            _update(node, "State=RESUME")
        elif state.drained:
            raise SchedulerError(f"someone else has it down or drained: {state.reason}")

    @contextmanager
    def hold(self, nodes: Sequence[str], seconds: float) -> Iterator[list[str]]:
        """With exclusive jobs that start at once or never, and so only if no job is waiting."""
        members, held, refusals = _members(), set[str](), []
        with ExitStack() as stack:
            for partition, free in _offers(members, set(nodes)).items():
                rows = {member.node: member for member in members if member.partition == partition}
                while wanted := free - held:
                    most = min(len(wanted), rows[min(wanted)].most_nodes or len(wanted))
                    try:
                        job = _allocation(partition, most, wanted, rows.keys() - wanted, seconds)
                        jobs = stack.enter_context(job)
                    except SchedulerError as refusal:
                        refusals += [] if TAKEN.search(str(refusal)) else [refusal]
                        break
                    held |= jobs.keys()
                    self.jobs |= jobs
                    for node in jobs:
                        stack.callback(self.jobs.pop, node, None)
            if refusals and not held:
                raise refusals[0]
            yield [node for node in nodes if node in held]


def _state(member: Member) -> NodeState:
    return NodeState(
        busy=bool(member.flags & {"allocated", "mixed", "completing"}),
        drained=bool(member.flags & {"drain", "down", "fail", "future"}),
        reason=member.reason,
        ours="drain" in member.flags and bool(OURS.fullmatch(member.reason)),
    )


def _state_of(node: str) -> NodeState:
    """By its exact name: scontrol would take a range, or ALL, for many nodes."""
    for member in _members(f"--nodes={node}"):
        if member.node == node:
            return _state(member)
    raise SchedulerError(f"Slurm has no node {node}")


def _offers(members: Sequence[Member], nodes: Collection[str]) -> dict[str, set[str]]:
    """The idle nodes of each partition, less those where a job of ours could preempt another."""
    ceiling: dict[str, float] = defaultdict(lambda: math.inf)
    for member in members:
        if member.preemptible and member.open:
            ceiling[member.node] = min(ceiling[member.node], member.tier)
    offers = defaultdict(set)
    for member in sorted(members, key=lambda member: -member.tier):
        fit = member.open and not member.shared and member.tier <= ceiling[member.node]
        if fit and member.node in nodes and member.flags <= FREE:
            offers[member.partition].add(member.node)
    return offers


@contextmanager
def _allocation(
    partition: str, most: int, wanted: set[str], excluded: Collection[str], seconds: float
) -> Iterator[dict[str, str]]:
    """With a range of sizes, a node that has just been taken does not cost us the others."""
    argv = [
        *("salloc", "--job-name=fabricprobe", f"--partition={partition}", f"--nodes=1-{most}"),
        *([f"--exclude={fold(excluded)}"] if excluded else []),
        *("--immediate", f"--nice={LEAST_PRIORITY}", "--exclusive", "--mem=0", "--no-kill"),
        *(f"--time={math.ceil(seconds / 60) or 1}", "--quiet", *HOLDER),
    ]
    with tempfile.TemporaryFile("w+", errors="replace") as complaint:
        try:
            # In a session of its own, it outlives a kill of our group, and gives the nodes back.
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaint,
                env=without_defaults(os.environ),
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise SchedulerError(f"cannot run salloc: {error.strerror}") from None
        try:
            assert process.stdout
            if not select.select([process.stdout], [], [], PATIENCE_S)[0]:
                process.terminate()
                raise SchedulerError(f"salloc took over {PATIENCE_S} s")
            if not (line := process.stdout.readline().strip()):
                complaint.seek(0)
                raise SchedulerError(_cause(f"salloc in partition {partition}", complaint.read()))
            yield _granted(line, wanted)
        finally:
            try:
                process.communicate(timeout=PATIENCE_S)
            except subprocess.TimeoutExpired:
                process.kill()  # the job's time limit is left to end it


def _granted(line: str, wanted: set[str]) -> dict[str, str]:
    """What HOLDER said. A site's wrapper of salloc may have spoken first."""
    job, _, nodes = line.partition(" ")
    with suppress(InputError):
        if job.isdecimal() and wanted.intersection(held := expand(nodes)):
            return dict.fromkeys(held, job)
    raise SchedulerError(f"cannot read salloc's line {line[:100]!r}")


def _members(*selection: str) -> list[Member]:
    try:
        return slurm_state.parse_nodes(run(*slurm_state.NODES, *selection))
    except Unreadable as error:
        raise SchedulerError(str(error)) from None


def _update(node: str, *changes: str) -> None:
    run("scontrol", "update", f"NodeName={node}", *changes)


def run(*argv: str) -> str:
    done = call(argv, SchedulerError, PATIENCE_S, without_defaults(os.environ))
    if done.returncode:
        raise SchedulerError(_cause(argv[0], done.stderr or done.stdout))
    return done.stdout


def _cause(command: str, complaint: str) -> str:
    """Newer releases revoke a job that is past its partition's limits, and say no more."""
    lines = [line for line in complaint.strip().splitlines() if "revoked" not in line]
    last = lines[-1] if lines else "refused; is it within the partition's time limit and size?"
    return f"{command}: {last.rpartition('error: ')[2][:200]}"
