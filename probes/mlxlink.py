"""mlxlink, or its open twin mstlink: a port's state, its module and its bit errors. Needs root."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache

from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import Gauge, Module, Quantity
from fabricprobe.probes.text import Unreadable, blocks, fields, script

Section = dict[str, str]
EITHER = 'tool=$(command -v mlxlink || command -v mstlink) || exit 127; exec "$tool" "$@"'
QUERIES = ("-m", "-c", "--rx_fec_histogram", "--show_histogram", "--json")
LINK, ADVICE, MODULE = "Operational Info", "Troubleshooting Info", "Module Info"
ERRORS, HISTOGRAM = "Physical Counters and BER Info", "Histogram of FEC Errors"
GAUGES: dict[Quantity, tuple[str, int]] = {  # its line, and what to divide by
    "rx_dbm": ("Rx Power Current [dBm]", 1),
    "tx_dbm": ("Tx Power Current [dBm]", 1),
    "bias_ma": ("Bias Current [mA]", 1),
    "temperature_c": ("Temperature [C]", 1),
    "voltage_v": ("Voltage [mV]", 1000),
}
FLAGS = {
    line: line.removesuffix(" [per lane]")
    for line in ("Module FW Fault", "DataPath FW Fault", "Tx Fault [per lane]", "Rx LOS [per lane]")
}
BAD_SIGNAL, DEGRADED, UNPLUGGED = (15, 17, 42, 48, 49, 52), (34, 35), 1024  # status opcodes
LINKED = ("Active", "Physical LinkUp")
GARBLED = "mlxlink's JSON is cut short or garbled"
NUMBER = re.compile(r"-?\d{1,20}(?:\.\d{1,20})?(?:[Ee]-\d{1,3})?")
LIMITS = re.compile(r"([-\d.]{1,20}?)\.\.([-\d.]{1,20})\]")
BIN = re.compile(r"\[(\d{1,2})(?::\d{1,2})?\][\s,]+(\d{1,20})$")


@dataclass(frozen=True, slots=True)
class PortReport:
    state: str = ""  # Active when the link is up
    opcode: int | None = None  # 0 if the firmware sees nothing wrong
    advice: str = ""
    module: Module | None = None
    counters: Counters = field(default_factory=lambda: Counters("", {}))
    status: int = 0
    problem: str = ""  # why nothing was read
    sections: dict[str, Section] = field(default_factory=dict)  # every line, as printed


def command(device: str) -> tuple[str, ...]:
    return script("mlxlink", EITHER, "-d", device, *QUERIES)


def switch_command(lid: int, port: int, device: str, switch_ports: int = 0) -> tuple[str, ...]:
    """In-band, through the local RDMA port `device`.

    Give `switch_ports`, the switch's port count: without it, a switch with twin or split ports
    answers for another port than the one meant. See `panel_label`.
    """
    name, _, number = device.partition("/")
    target = f"lid-{lid},{name},{number or 1}"
    return script("mlxlink", EITHER, "-d", target, "-p", panel_label(port, switch_ports), *QUERIES)


def panel_label(port: int, switch_ports: int) -> str:
    """-p takes the label on the front panel, which is not always the subnet's port number."""
    outside = switch_ports - switch_ports % 2  # an odd one out is the aggregation node's
    split = ""
    if outside in (80, 128):  # Quantum and Quantum-2, made ready for splitting
        port, split = (port + 1) // 2, "" if port % 2 else "/2"
    if outside in (64, 128, 144):  # Quantum-2 and Quantum-3 have two ports to a cage
        return f"{(port + 1) // 2}/{2 - port % 2}{split}"
    return f"{port}{split}"


def parse(text: str) -> PortReport:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]{0,9}m", "", text)
    if start := re.search(r'\{\s*"(?:result|status)"\s*:', text):
        return _from_json(text, start.start())
    headed = blocks(r"^[ \t]*(\w[^\n:]*)\n[ \t]*-{5,}[ \t\r]*$", text)
    sections = {title.strip(): fields(body) for title, body in headed}
    if sections.keys() & {LINK, MODULE, ERRORS}:
        return _report(sections)
    if refusal := re.search(r"^[ \t]*-E- (.*\S)", text, re.MULTILINE):
        return PortReport(status=1, problem=refusal[1])
    raise Unreadable(f"no section such as '{LINK}' or '{MODULE}'")


def _from_json(text: str, start: int) -> PortReport:
    try:
        whole, _ = json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return PortReport(problem=GARBLED)
    try:
        status, message = int(whole["status"]["code"]), " ".join(whole["status"]["message"].split())
        # A port that is down, or has no histogram, fails that query alone.
        if status and not (message.startswith("Providing FEC hist") and "raised" not in message):
            return PortReport(status=status, problem=message or "mlxlink failed")
        sections = {
            title: {
                name: ",".join(value.get("values", ())) if isinstance(value, dict) else str(value)
                for name, value in lines.items()
            }
            for title, lines in whole["result"]["output"].items()
        }
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise Unreadable(f"the JSON is not laid out as mlxlink's is: {error}") from None
    return _report(sections)


def _report(sections: dict[str, Section]) -> PortReport:
    link, advice, errors = (sections.get(title, {}) for title in (LINK, ADVICE, ERRORS))
    state = link.get("State", "") if len(link) > 1 else ""  # alone, the line may be cut short
    code = _number(advice.get("Status Opcode", ""))
    opcode, says = None if code is None else int(code), advice.get("Recommendation", "")
    module = None
    if MODULE in sections or errors:
        module = _module(sections.get(MODULE, {}), errors, state, opcode, says)
    counters = Counters("", _counts(errors, sections.get(HISTOGRAM, {})))
    return PortReport(state, opcode, says, module, counters, sections=sections)


def _module(lines: Section, errors: Section, state: str, opcode: int | None, says: str) -> Module:
    kind = lines.get("Cable Type", "")
    copper = kind.startswith(("Passive", "Twisted")) or "Copper" in lines.get(
        "Cable Technology", ""
    )
    absent = opcode == UNPLUGGED or "unplugged" in kind
    gauges = {
        quantity: gauge
        for quantity, (line, divisor) in GAUGES.items()
        if not (copper or absent) and (gauge := _gauge(lines.get(line, ""), divisor))
    }
    optical = kind.startswith("Optical") or "rx_dbm" in gauges
    flags = [name for line, name in FLAGS.items() if "1" in lines.get(line, "")]
    if lines.get("Module State") == "Fault state":
        flags.append("Module in fault state")
    return Module(
        "",
        "absent" if absent else "copper" if copper else "optical" if optical else "unknown",
        identifier=_word(lines, "Identifier"),
        part=_word(lines, "Vendor Part Number"),
        serial=_word(lines, "Vendor Serial Number"),
        gauges=gauges,
        flags=tuple(flags),
        raw_ber=_ber(errors.get("Raw Physical BER", "")),
        effective_ber=_ber(errors.get("Effective Physical BER", "")),
        symbol_ber=_ber(errors.get("Symbol BER", "")),
        one_piece=kind.startswith(("Active cable", "Passive")),
        link_up=state in LINKED if state else None,
        complaint=says if opcode in BAD_SIGNAL else "",
    )


def _gauge(text: str, divisor: int) -> Gauge | None:
    """As in "3.583,3.253 [-9.914..6.999]", where the pair are the alarm limits."""
    readings, _, rest = text.partition(" [")
    lanes = tuple([_number(lane, divisor) for lane in readings.split(",")])
    if lanes.count(None) == len(lanes):
        return None
    low, high = _limits(rest, divisor)
    return Gauge(lanes, low, None, None, high)


@lru_cache(maxsize=256)  # like modules have the same
def _limits(text: str, divisor: int) -> tuple[float | None, float | None]:
    found = LIMITS.match(text)
    return (_number(found[1], divisor), _number(found[2], divisor)) if found else (None, None)


def _counts(errors: Section, histogram: Section) -> dict[str, int]:
    # A port that counts symbol errors resends what its FEC could not mend, so only those are lost.
    effective = "effective_errors" if "Symbol Errors" in errors else "fec_uncorrectable"
    lines = {
        "symbol_errors": "Symbol Errors",
        effective: "Effective Physical Errors",
        "flaps": "Link Down Counter",
    }
    counts = {
        name: int(count)
        for name, line in lines.items()
        if (count := errors.get(line, "")).isdecimal() and len(count) <= 20
    }
    # A bin may span several sizes, as in [2:3], and then counts as the least of them.
    bins = {f"fec_bin_{row[1]}": int(row[2]) for row in map(BIN.match, histogram.values()) if row}
    if bins:
        counts["fec_corrected"] = sum(bins.values()) - bins.get("fec_bin_0", 0)
    return counts | bins


def _number(text: str, divisor: int = 1) -> float | None:
    return float(text) / divisor if NUMBER.fullmatch(text.strip()) else None


def _ber(text: str) -> float | None:
    rate = _number(text)
    return rate if rate is not None and rate < 0.1 else None  # more is a line cut short


def _word(lines: Section, name: str) -> str:
    return "" if (word := lines.get(name, "").strip()) == "N/A" else word
