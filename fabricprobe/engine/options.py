"""What a command was asked to do, checked and opened."""

import os
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from fabricprobe.inventory.cluster import Inventory, Tools, load_inventory
from fabricprobe.inventory.hosts import expand, fold
from fabricprobe.inventory.profile import Deadlines, Profile, load_profile
from fabricprobe.model import InputError
from fabricprobe.model.steps import Cluster
from fabricprobe.planning.patterns import PATTERNS
from fabricprobe.remote import pipes
from fabricprobe.remote.cluster import RealCluster

TRANSPORTS = ("ssh", "fabric", "local")
PASSWORD_VARIABLE = "FABRICPROBE_PASSWORD"


@dataclass(frozen=True)
class Options:
    hosts: list[str] | None = None
    inventory: Path | None = None
    ssh_config: Path | None = None
    simulate: Path | None = None
    profile: str | None = None
    transport: str | None = None
    password: str | None = field(default=None, repr=False)
    pattern: str = "cover"
    state: Path | None = None
    out: Path | None = None


@dataclass(frozen=True)
class Target:
    hosts: list[str]
    inventory: Inventory
    profile: Profile
    profile_name: str
    cluster: Cluster
    transport: str

    @property
    def simulated(self) -> bool:
        return self.transport == "simulator"


def open_target(options: Options) -> Target:
    """Refuses bad input before any host is contacted."""
    if options.pattern not in PATTERNS:
        raise InputError(f"no pattern {options.pattern!r}: choose from {', '.join(PATTERNS)}")
    inventory = load_inventory(options.inventory) if options.inventory else Inventory()
    profile_name = options.profile or inventory.profile
    profile = load_profile(profile_name)
    hosts = expand(",".join(options.hosts)) if options.hosts is not None else inventory.hosts
    if inventory.groups and (strangers := set(hosts) - set(inventory.hosts)):
        raise InputError(f"{fold(strangers)} is in no group of {options.inventory}")
    if options.simulate:
        from fabricprobe.simulator.cluster import SimulatedCluster

        simulated = SimulatedCluster.from_file(options.simulate)
        return Target(
            hosts or simulated.hosts, inventory, profile, profile_name, simulated, "simulator"
        )
    if not hosts:
        raise InputError("no hosts: give -w HOSTS, or an inventory with groups")
    password = options.password or os.environ.get(PASSWORD_VARIABLE)
    name = options.transport or ("fabric" if password else "ssh")
    if name == "local" and len(hosts) > 1:
        raise InputError("the local transport tests this machine alone: give one host name")
    cluster = _real_cluster(name, options.ssh_config, password, inventory.tools, profile.deadlines)
    return Target(hosts, inventory, profile, profile_name, cluster, name)


def _real_cluster(
    name: str, config_path: Path | None, password: str | None, tools: Tools, deadlines: Deadlines
) -> RealCluster:
    if name not in TRANSPORTS:
        raise InputError(f"no transport {name!r}: choose from {', '.join(TRANSPORTS)}")
    if name == "local":
        return RealCluster(pipes.local, tools, deadlines)
    if config_path and not config_path.exists():
        raise InputError(f"cannot read {config_path}: No such file or directory")
    config = pipes.SshConfig(config_path)
    transport: pipes.Transport = pipes.Ssh(config, deadlines.connect_s)
    if name == "fabric":
        from fabricprobe.remote.fabric_pipe import Fabric

        transport = Fabric(config, deadlines.connect_s, password)
    return RealCluster(transport, tools, deadlines, config.jump_host)


def check_writable(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"cannot write to {file}: it is a folder")
    _writable_folder(file.parent)


def _writable_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def output_folder(options: Options) -> Path:
    """Made and tried now, so that no run ends with nowhere to write."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    runs = (options.state or home / "fabricprobe") / ("simulated" if options.simulate else "runs")
    _writable_folder(options.out or runs)
    return options.out or Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))
