"""Whether a node runs someone else's work, and so must get no load."""

from collections.abc import Mapping

from fabricprobe.inventory.profile import Profile
from fabricprobe.probes.host import Host
from fabricprobe.rules.counters import carried_gbps


def why_busy(host: Host, rates: Mapping[str, float], profile: Profile, own_job: str) -> str:
    """Empty for an idle node. `rates` has the Gb/s of each of its fabric ports."""
    if problem := host.problems.get("workload"):
        return f"cannot tell whether it is idle (is nvidia-smi hung?): {problem}"
    work = host.workload
    if jobs := work.slurm_jobs - {own_job}:
        return f"busy with Slurm job {min(jobs)}"
    harmless = {name[:15] for name in profile.idle_processes}  # the kernel keeps 15 characters
    for names, what in ((work.gpu_users, "a GPU"), (work.rdma_users, "RDMA")):
        if users := [name for name in names if name[:15] not in harmless]:
            return f"busy: {min(users)} is using {what}"
    if len(host.snapshots) > 1:
        before, after = host.snapshots[:2]
        seconds = after.clock_s - before.clock_s
        for port in rates.keys() & before.ports.keys() & after.ports.keys():
            gbps = carried_gbps(before.ports[port], after.ports[port], seconds)
            if gbps > profile.limits.idle_share * rates[port]:
                return "busy: its fabric ports carry other traffic"
    return ""
