"""Starts a program of many ranks as one step, so that many groups run at once in one visit."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from fabricprobe.engine.node.site import Site
from fabricprobe.inventory.hosts import HOST_NAME, expand, fold
from fabricprobe.inventory.names import forms
from fabricprobe.model.result import Check
from fabricprobe.model.steps import Output, Step
from fabricprobe.probes import launchers
from fabricprobe.probes.host import Host
from fabricprobe.probes.text import Unreadable


class Launch:
    """Groups may be made of `hosts` only. Every other idle host is accounted for in the check."""

    def __init__(self, site: Site, check: Check, among: Sequence[Host] | None = None) -> None:
        self._site, self._check = site, check
        self._settings = site.target.inventory.launcher
        self._job = "" if site.target.simulated else os.environ.get("SLURM_JOB_ID", "")
        self.program: str = self._settings.kind
        if self.program == "auto":
            self.program = "srun" if self._job else "mpirun"
        self._flavours: dict[str, launchers.Flavour] = {}
        self._names = self._known_as(site.idle() if among is None else among)
        self._ask()
        if self._settings.image and self._flavours:
            self._start_containers()

    @property
    def hosts(self) -> list[str]:
        return [name for name in self._names if name in self._flavours]

    @property
    def available(self) -> bool:
        return bool(self._flavours)

    def step(
        self,
        hosts: Sequence[str],
        ranks_per_host: int,
        argv: Sequence[str],
        tool: str,
        timeout_s: float,
        env: Mapping[str, str] = {},
    ) -> Step:
        """Ranks fill one host after another. mpirun keeps the order given; Slurm uses its own."""
        settings, names = self._settings, [self._names[host] for host in hosts]
        kind = self._flavours.get(hosts[0], "srun" if self.program == "srun" else "openmpi")
        launcher = launchers.start(kind, names, ranks_per_host, timeout_s, self._job)
        if settings.image:
            launcher += launchers.container(settings.image, settings.mounts, self._job)
        python, variables = (
            self._site.target.inventory.tools.python,
            {**settings.environment, **env},
        )
        whole = launchers.command(python, launcher + settings.arguments, variables, argv, timeout_s)
        return Step(hosts[0], tool, whole, timeout_s)

    def _leave_out(self, hosts: Sequence[str], reason: str) -> None:
        if hosts:
            self._check.left_out.append(f"{self._check.name} on {fold(hosts)}: {reason}")

    def _known_as(self, hosts: Sequence[Host]) -> dict[str, str]:
        """The launcher's name for each host. Ours may be an alias in our own SSH configuration."""
        plain = {host.name: host.name.rpartition("@")[2] for host in hosts}
        if self.program == "mpirun" and not self._settings.image:
            uses = Counter(host.own_name for host in hosts)
            own = {h.name: h.own_name for h in hosts if uses[h.own_name] == 1}
            own = {name: own for name, own in own.items() if HOST_NAME.fullmatch(own)}
            given = self._site.target.inventory.addresses
            return {name: given.get(name) or own.get(name) or plain[name] for name in plain}
        if not self._job:
            self._leave_out(list(plain), "srun needs an allocation: run inside salloc or sbatch")
            return {}
        listed = os.environ.get("SLURM_JOB_NODELIST")
        ours = set(expand(listed) if listed else plain.values())
        found = {}
        for host in hosts:
            names = (plain[host.name], *forms(host.own_name))
            if known := next((name for name in names if name in ours), None):
                found[host.name] = known
        outside = [name for name in plain if name not in found]
        self._leave_out(outside, f"not in Slurm job {self._job}")
        return found

    def _ask(self) -> None:
        argv, timeout_s = launchers.QUESTIONS[self.program], self._site.profile.deadlines.command_s
        steps = [Step(name, self.program, argv, timeout_s) for name in self._names]
        lacking: dict[str, list[str]] = defaultdict(list)
        for output in self._site.visits.run(f"Looking for {self.program}", steps):
            host = output.step.host
            try:
                self._flavours[host] = launchers.flavour(output.stdout + output.stderr)
            except Unreadable as error:
                if output.missing or not output.problem:
                    lacking[output.problem or f"cannot use {self.program}: {error}"].append(host)
                else:
                    self.failed([host], output)
        for reason, hosts in lacking.items():
            self._leave_out(hosts, reason)

    def _start_containers(self) -> None:
        """Unpacking an image takes minutes, which must not count against any test's deadline."""
        timeout_s = self._site.profile.collectives.container_s
        steps = [self.step([host], 1, ["true"], "srun", timeout_s) for host in self.hosts]
        for output in self._site.visits.run("Starting containers", steps):
            if output.problem:
                del self._flavours[output.step.host]
                self.failed([output.step.host], output)

    def failed(self, hosts: Sequence[str], output: Output) -> None:
        """Trouble with a launch leaves its hosts untested. It is never a fault of theirs."""
        for host in hosts:
            self._check.skip(host, None, f"cannot launch with {self.program}: {output.problem}")
