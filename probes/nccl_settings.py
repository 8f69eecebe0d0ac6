"""The settings of NCCL that decide how its traffic travels, read as NCCL reads them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

NAMES = {
    "NCCL_IB_GID_INDEX": "gid_index",
    "NCCL_IB_TC": "traffic_class",
    "NCCL_IB_SL": "service_level",
    "NCCL_IB_PKEY": "pkey_index",  # an index into the port's table, in spite of its name
}
CARDS, QUEUE_PAIRS = "NCCL_IB_HCA", "NCCL_IB_QPS_PER_CONNECTION"
READ = (*NAMES, CARDS, QUEUE_PAIRS)
WANTED = f"^({'|'.join(READ)})="
# Part of a script. It prints these alone, since an environment can hold secrets.
LINES = f"""env | grep -E '{WANTED}' | sed 's/^/the environment:/'
grep -sHE '{WANTED}' -- "${{NCCL_CONF_FILE:-$HOME/.nccl.conf}}" /etc/nccl.conf"""
C_INTEGER = re.compile(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]{1,16})|(0[0-7]{0,22})|([0-9]{1,19}))")


class Setting(NamedTuple):
    value: int | None  # None where it asks for NCCL's default
    source: str


class Variable(NamedTuple):
    text: str
    source: str

    @property
    def value(self) -> int | None:
        return _value(self.text)


def variables(text: str) -> dict[str, Variable]:
    """The first line that names a setting wins, as in NCCL."""
    found = re.findall(r"\n([^:\n]+):(NCCL_IB_\w+)=(.*)", f"\n{text}")
    return {
        name: Variable(value.removesuffix("\r"), source) for source, name, value in reversed(found)
    }


def parse(text: str) -> dict[str, Setting]:
    return {
        NAMES[name]: Setting(variable.value, f"{name} in {variable.source}")
        for name, variable in variables(text).items()
        if name in NAMES
    }


def selects(cards: str, device: str, number: int) -> bool:
    """Whether this NCCL_IB_HCA takes a port. Names are prefixes, unless the list starts with =."""
    excludes, listed = cards.startswith("^"), cards.removeprefix("^")
    exact = listed.startswith("=")
    entries = [entry.split(":") for entry in listed.removeprefix("=").split(",")]
    matches = [
        (device == name if exact else device.startswith(name)) and _port(*rest) in (-1, number)
        for name, *rest in entries
        if name
    ]
    return (any(matches) or not matches) != excludes


def _port(text: str = "", *_: str) -> int:
    """As atoi reads it; -1 stands for every port."""
    number = re.match(r"\s*[+-]?[0-9]{1,9}", text)
    return int(number[0]) if number else 0 if text else -1


def of_environment(variables: Mapping[str, str], source: str) -> dict[str, Setting]:
    return {
        setting: Setting(_value(variables[name]), f"{name} in {source}")
        for name, setting in NAMES.items()
        if name in variables
    }


def _value(text: str) -> int | None:
    """NCCL uses strtoll, to which other text, such as a number in quotes, is 0."""
    if not (number := C_INTEGER.match(text)):
        return 0 if text else None
    sign, hexadecimal, octal, decimal = number.groups()
    value = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)
    return None if sign == "-" and value else value
