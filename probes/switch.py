"""What the modules for Ethernet switches share. Each gives one `SwitchOs`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import DARK_DBM, Module
from fabricprobe.probes.text import Item, Listing, Unreadable

PORTS = "{ports}"  # in a command line, stands for the ports that it is asked about
READING = re.compile(r"-inf|-?\d{1,9}(?:\.\d*)?(?:e-\d\d)?")
NUMBERS = (float, int)
JSON_START = re.compile(r"^[ \t]*(?=\{)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Neighbour:
    port: str  # the local one
    system: str  # may be empty, and need not be unique
    port_id: str  # a name, an alias or a MAC address
    description: str = ""  # of the port; a Linux host gives its interface's name
    chassis: str = ""
    forwards: bool = False  # it calls itself a bridge or a router, as some hosts do too


@dataclass(frozen=True, slots=True)
class SwitchPort:
    port: str
    state: str  # up, disabled, or the switch's own word for why there is no link
    gbps: float = 0
    alias: str = ""  # what LLDP may call it


@dataclass(frozen=True, slots=True)
class Query(Generic[Item]):
    subject: str
    line: str  # for the switch's own shell
    parse: Callable[[str], Listing[Item]]
    unlisted: tuple[str, ...] = ()  # counters that are 0 at a port that the output leaves out


@dataclass(frozen=True, slots=True)
class SwitchOs:
    linux: bool
    name: Query[str]  # what it calls itself
    neighbours: Query[Neighbour]
    ports: Query[SwitchPort]  # the front panel's only
    errors: Query[Counters]
    more_counters: tuple[Query[Counters], ...]  # those that a model or release may lack
    carried: Query[Counters]
    modules: Query[Module]


HOSTNAME = Query("name", "uname -n", lambda text: Listing(tuple(text.split()[-1:])))


def from_json(text: str, key: str, read: Callable[[Any], Iterable[Item]]) -> Listing[Item]:
    """Reads an object that has this key. Objects that follow one another are taken as one."""
    whole: dict[str, Any] = {}
    start = JSON_START.search(text)
    if not start or f'"{key}"' not in text:
        raise Unreadable(f'no JSON with the key "{key}"')
    try:
        while start:
            part, end = json.JSONDecoder().raw_decode(text, start.end())
            whole |= part["result"][0] if "jsonrpc" in part else part
            start = JSON_START.search(text, end)
        return Listing(tuple(read(whole)))
    except json.JSONDecodeError as error:
        return Listing((), f"the JSON stops or is damaged at line {error.lineno}")
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise Unreadable(f'the JSON with "{key}" is not laid out as expected') from None


def table(text: str) -> Listing[dict[str, str]]:
    """The rows of all tables that have a line of dashes under their heading, by column name."""
    rows, cut_short, above = [], "", ""
    columns: list[tuple[str, slice]] = []
    for line in text.splitlines(keepends=True):
        if "--" in line and not line.strip("- \r\n"):
            starts = [dashes.start() for dashes in re.finditer("-+", line)]
            spans = map(slice, starts, [*starts[1:], None])
            columns = list(zip(re.split(r"\s{2,}", above.strip()), spans, strict=False))
            width = len(line.rstrip())
        elif columns and re.fullmatch(r"[A-Za-z][\w/.:-]*\d[a-z]?", line[columns[0][1]].strip()):
            if len(line) < width and not line.endswith("\n"):
                cut_short = "the table stops inside a row"
            else:
                rows.append({name: line[span].strip() for name, span in columns})
        else:
            columns = []
        above = line
    return Listing(tuple(rows), cut_short)


def renamed(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, int]:
    """Counts under the common names, added where several share one. N/A is left out."""
    counts: dict[str, int] = {}
    for name, common in names.items():
        count = values.get(name)
        if isinstance(count, str) and len(digits := count.replace(",", "")) <= 20:
            count = int(digits) if digits.isdecimal() else None
        if type(count) is int and 0 <= count < 10**20:
            counts[common] = counts.get(common, 0) + count
    return counts


def with_crc(values: dict[str, int]) -> dict[str, int]:
    """Where a switch has no CRC counter, its receive errors stand in, less frames over the MTU."""
    if "crc_errors" in values or "rx_errors" not in values:
        return values
    return values | {"crc_errors": max(0, values["rx_errors"] - values.get("oversize", 0))}


def by_port(listing: Listing[Counters]) -> Listing[Counters]:
    """Adds up the queues, which are named as in Ethernet8:UC3."""
    ports: dict[str, dict[str, int]] = defaultdict(dict)
    for queue in listing.items:
        sums = ports[queue.port.partition(":")[0]]
        for name, count in queue.values.items():
            sums[name] = sums.get(name, 0) + count
    return Listing(tuple(Counters(*port) for port in ports.items()), listing.cut_short)


def reading(value: object) -> float | None:
    """The number at the start of a gauge's text, or None."""
    if isinstance(value, NUMBERS) and not isinstance(value, bool) and -1e9 < value < 1e9:
        return float(value)
    found = READING.match(str(value).lower())
    return None if not found else DARK_DBM if found[0] == "-inf" else float(found[0])


def own_lanes(module: Module, index: int = 0, ports: int = 1, least: int = 1) -> Module:
    """One port's lanes of a module that several ports share, all of whose lanes were listed.

    A module may list more lanes than it has, so unlit ones past `least` are not shared out.
    """
    unlit = {"rx_dbm": DARK_DBM, "bias_ma": 0}
    lit = [
        lane
        for name, gauge in module.gauges.items()
        for lane, value in enumerate(gauge.lanes)
        if name in unlit and value is not None and value > unlit[name]
    ]
    width = (1 << max([least - 1, ports - 1, *lit]).bit_length()) // ports
    own = slice(index * width, (index + 1) * width)
    gauges = {
        name: replace(gauge, lanes=gauge.lanes[own]) if len(gauge.lanes) > 1 else gauge
        for name, gauge in module.gauges.items()
    }
    return replace(module, gauges=gauges)
