"""Who else is using a node. Only names and ids are read: command lines can hold secrets."""

import re
from dataclasses import dataclass

from fabricprobe.probes.text import script

# Each source is optional: a node without GPUs has no nvidia-smi.
COMMAND = script(
    "workload",
    """pgrep -a '^slurmstepd' 2>/dev/null
rdma resource show qp 2>/dev/null
nvidia-smi --query-compute-apps=pid,process_name --format=csv,noheader 2>/dev/null
exit 0""",
)


@dataclass(frozen=True, slots=True)
class Workload:
    slurm_jobs: frozenset[str] = frozenset()
    rdma_users: frozenset[str] = frozenset()  # the kernel's own queue pairs have no pid
    gpu_users: frozenset[str] = frozenset()


def parse(text: str) -> Workload:
    gpu_users = re.findall(r"^\d+, (\S+)", text, re.MULTILINE)
    return Workload(
        frozenset(re.findall(r"slurmstepd: \[(\d+)", text)),
        frozenset(re.findall(r"\bpid \d+ comm (\S+)", text)),
        frozenset(path.rpartition("/")[2] for path in gpu_users),
    )
