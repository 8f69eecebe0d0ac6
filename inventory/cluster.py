"""The inventory file. With -w alone, an empty one is used."""

import re
import shlex
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fabricprobe.inventory.files import Section, Version, read_yaml, validated
from fabricprobe.inventory.hosts import HOST_NAME, MAX_HOSTS, expand, natural
from fabricprobe.inventory.profile import Shape


def _listed(value: Any) -> Any:
    """Lets a list be written as one line. A comma inside a range's brackets does not split it."""
    return re.findall(r"(?:[^\s,;\[]|\[[^\]]*\]?)+", value) if isinstance(value, str) else value


def _address(address: str) -> str:
    if not HOST_NAME.fullmatch(address):
        raise ValueError(f"{address!r} is not a host name or an address")
    return address


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Hosts = Annotated[Names, AfterValidator(lambda ranges: tuple(expand(",".join(ranges))))]
Words = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]


class Group(Shape):
    hosts: Hosts
    ports: Names = ()


class Switch(Section):
    """The host ports that are cabled to one leaf."""

    hosts: Hosts
    ports: Names = Field(min_length=1)


class Tools(Section):
    python: Words = Field(default=("python3",), min_length=1)
    path: Names = ()
    setup: str = ""
    prefix: Words = ()
    prefixed: Names = ()  # the tools that get the prefix; all if empty

    def prefix_for(self, tool: str) -> tuple[str, ...]:
        # From inside a container, a busy node would look idle.
        wrapped = tool in self.prefixed if self.prefixed else tool != "workload"
        return self.prefix if wrapped else ()


class Inventory(Section):
    version: Version = 1
    profile: str = "default"
    groups: dict[str, Group] = Field(default_factory=dict)
    ignore: Names = ()
    switches: dict[str, Switch] = Field(default_factory=dict)
    addresses: dict[str, Annotated[str, AfterValidator(_address)]] = Field(default_factory=dict)
    tools: Tools = Tools()

    @model_validator(mode="after")
    def _consistent(self) -> "Inventory":
        members = Counter(host for group in self.groups.values() for host in group.hosts)
        if len(members) > MAX_HOSTS:
            raise ValueError(f"the groups have more than the limit of {MAX_HOSTS:,} hosts")
        for host, count in members.items():
            if count > 1:
                raise ValueError(f"{host} is in {count} groups")
        _ = self.ignored, self.switch_of
        return self

    @property
    def hosts(self) -> list[str]:
        return sorted((host for group in self.groups.values() for host in group.hosts), key=natural)

    @cached_property
    def switch_of(self) -> dict[tuple[str, str], str]:
        found: dict[tuple[str, str], str] = {}
        for name, switch in self.switches.items():
            for host in switch.hosts:
                for port in switch.ports:
                    if (first := found.setdefault((host, port), name)) != name:
                        raise ValueError(f"{host} {port} is under both {first} and {name}")
        return found

    @cached_property
    def ignored(self) -> set[tuple[str, str]]:
        """(host, port) pairs. An empty host stands for all of them."""
        found: set[tuple[str, str]] = set()
        for entry in self.ignore:
            hosts, _, port = entry.rpartition(":")
            found.update((host, port) for host in (expand(hosts) if hosts else [""]))
        return found

    def ignores(self, host: str, port: str) -> bool:
        return ("", port) in self.ignored or (host, port) in self.ignored


def load_inventory(path: Path) -> Inventory:
    inventory = validated(Inventory, read_yaml(path), path)
    beside = path.parent / inventory.profile
    return inventory.model_copy(update={"profile": str(beside)}) if beside.is_file() else inventory
