"""perftest: ib_write_bw, ib_read_bw and ib_write_lat."""

import random
import re
import zlib
from dataclasses import dataclass
from functools import cache, lru_cache

from fabricprobe.model.steps import PORT
from fabricprobe.model.traffic import Port
from fabricprobe.probes import efa
from fabricprobe.probes.text import UNBUFFERED, Unreadable, script

MIB_TO_GBPS = 2**20 * 8 / 1e9
TO_GBPS = {"Gb": 1.0, "MB": MIB_TO_GBPS, "MiB": MIB_TO_GBPS}  # perftest's MB has always meant MiB
COLUMN = re.compile(r"(?:BW |MsgRate (?=P)|[\d.]+% |tps )?\S+")
ROW = re.compile(r"[ \t]*\d{1,12}(?:[ \t]+(?:\d{1,20}(?:\.\d+)?|-?nan|inf))+[ \t]*")
FAILURE = re.compile(r"Failed status(?: \d+|-[^(\n]{0,80}\(\d+\))")
COMPLETION = re.compile("Completion with error")
# A pattern that starts with plain text is found many times faster than one with ^ or \b.
ERROR = re.compile(r"\n[ \t]*((?:Couldn't|Unable to|Failed to|Can't|IB device) .*)")
TEST = re.compile(r"(?:RDMA_\w{1,20}|Send|Atomic \w{1,20})(?: \w{1,20})? (?:BW|Latency) Test")
UNIT = re.compile(r"BW average\[(\w+/sec)\]")
# After this it takes its clock's rate for 0, and prints 0 as its result.
NO_CLOCK = "Correlation coefficient r^2"
SETTINGS = {name: re.compile(rf"{name}[ \t]+: (\S+)") for name in ("Mtu", "Device", "Link type")}
UDP_SOURCE_PORTS = 2**14  # a label below this is the low bits of the port as it stands
LABELLED = f"""labels=$1 tool=$2; shift 2
case $("$tool" --help 2>&1) in *'--flow_label=<fl0,'*) set -- "--flow_label=$labels" "$@";; esac
exec {" ".join(UNBUFFERED)} "$tool" "$@"
"""
LATENCY_COLUMNS = {
    "t_typical[usec]": "typical_us",
    "t_avg[usec]": "average_us",
    "t_max[usec]": "max_us",
    "99% percentile[usec]": "p99_us",
}


@dataclass(frozen=True, slots=True)
class Row:
    bytes: int
    iterations: int
    average: float | None = None  # as printed; the peak is left out, as a timed run prints 0.00
    average_gbps: float | None = None
    typical_us: float | None = None
    average_us: float | None = None
    max_us: float | None = None
    p99_us: float | None = None


@dataclass(frozen=True, slots=True)
class Perftest:
    test: str  # a bidirectional test reports the sum of both directions
    device: str
    link_type: str
    mtu: int | None
    unit: str  # of the printed bandwidth
    rows: tuple[Row, ...]
    finished: bool
    failure: str  # a completion error: the fabric lost the traffic
    error: str  # the test could not be set up

    @property
    def judged(self) -> Row:
        """Of a sweep, the largest size for bandwidth and the smallest for latency."""
        pick = min if self.rows[-1].average_gbps is None else max
        return pick(reversed(self.rows), key=lambda row: row.bytes)


def command(tool: str, port: Port, ack_timeout: int, *options: str) -> tuple[str, ...]:
    """The server's command. The client's has the same options, then the server's address."""
    job = port.gid_index, port.traffic_class, port.service_level, port.pkey_index
    device = _device_options(port.device, port.number, isinstance(port, efa.EfaPort), job)
    return (*UNBUFFERED, tool, *device, "-p", PORT, "-F", "-u", str(ack_timeout), *options)


@lru_cache(maxsize=256)  # like hosts have the same
def _device_options(
    device: str, number: int, on_efa: bool, job: tuple[int | None, ...]
) -> tuple[str, ...]:
    flags = zip(("-x", "--tclass", "-S", "--pkey_index"), job, strict=True)
    given = (word for flag, value in flags if value is not None for word in (flag, str(value)))
    return ("-d", device, "-i", str(number), *(efa.PERFTEST_OPTIONS if on_efa else ()), *given)


def with_flow_labels(argv: tuple[str, ...], queue_pairs: int, seed: int) -> tuple[str, ...]:
    """Gives each queue pair a UDP source port of its own, which ECMP hashes.

    Only releases since 2024 take a list of labels, so each host asks its own. The two ends need
    not agree. With no label, the driver makes one from the queue pairs' numbers.
    """
    return script("labelled", LABELLED, _labels(queue_pairs, seed), *argv[len(UNBUFFERED) :])


def _labels(count: int, seed: int) -> str:
    """A window of one shuffle, since a shuffle for each flow would cost more than its planning."""
    start = zlib.crc32(str(seed).encode()) % (len(_shuffled()) - count)
    return ",".join(_shuffled()[start : start + count])


@cache
def _shuffled() -> list[str]:
    return list(map(str, random.Random(0).sample(range(1, UDP_SOURCE_PORTS), UDP_SOURCE_PORTS - 1)))


def bandwidth_options(seconds: int, size: int, queue_pairs: int, depth: int) -> list[str]:
    return f"--report_gbits -D {seconds} -s {size} -q {queue_pairs} -t {depth}".split()


def latency_options(iterations: int) -> list[str]:
    return ["-n", str(iterations)]


def parse(text: str) -> Perftest:
    columns: tuple[str, ...] = ()
    rows: list[Row] = []
    finished = False
    for line in text[text.rfind("\n", 0, text.find("#bytes")) + 1 :].splitlines():
        if "#bytes" in line and line.split()[0] == "#bytes":
            columns = _columns(line)
        elif columns and ROW.fullmatch(line):
            finished = False
            if len(values := line.split()) == len(columns):
                rows.append(_row(dict(zip(columns, values, strict=True)), line))
        elif rows and line.strip().startswith("-" * 20):
            finished = True
    test = TEST.search(text)
    failure = FAILURE.search(text) or COMPLETION.search(text)
    error = ERROR.search(f"\n{text}")
    if not (columns or test or failure or error or "Waiting for client" in text):
        raise Unreadable("no table with a '#bytes' heading")
    untimed = bool(rows) and rows[-1].average == 0 and NO_CLOCK in text
    reason = error[1].strip() if error else ""
    unit = UNIT.search(text)
    mtu = _setting("Mtu", text).removesuffix("[B]")
    return Perftest(
        test=test[0] if test else "",
        device=_setting("Device", text),
        link_type=_setting("Link type", text),
        mtu=int(mtu) if mtu.isdecimal() and len(mtu) < 10 else None,
        unit=unit[1] if unit else "",
        rows=tuple(rows),
        finished=finished and not untimed,
        failure=failure[0] if failure else "",
        error="perftest could not calibrate its clock" if untimed else reason,
    )


def stalled(text: str) -> bool:
    """Whether a run that had to be ended was connected, and waiting for its traffic."""
    return "#bytes" in text and not any(map(ROW.fullmatch, text.splitlines()))


@lru_cache(maxsize=16)
def _columns(heading: str) -> tuple[str, ...]:
    return tuple(COLUMN.findall(heading))


def _setting(name: str, text: str) -> str:
    found = SETTINGS[name].search(text)
    return found[1] if found else ""


def _row(cells: dict[str, str], line: str) -> Row:
    figures = {name: float(cells[head]) for head, name in LATENCY_COLUMNS.items() if head in cells}
    for unit, factor in TO_GBPS.items():
        if average := cells.get(f"BW average[{unit}/sec]"):
            figures["average"] = float(average)
            figures["average_gbps"] = round(float(average) * factor, 6)
    iterations = cells.get("#iterations", "")
    if not figures or not iterations.isdecimal() or not all(x < 1e12 for x in figures.values()):
        raise Unreadable(f"no bandwidth or latency in the row {line.strip()!r}")
    return Row(int(cells["#bytes"]), int(iterations), **figures)
