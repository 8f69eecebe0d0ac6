"""Every lane against its module's own limits, and the margin that error correction has left."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from fabricprobe.inventory.profile import Limits
from fabricprobe.model.result import Check, Evidence, Part, Severity
from fabricprobe.model.topology import End
from fabricprobe.probes.counters import Counters
from fabricprobe.probes.optics import DARK_DBM, PER_LANE, Gauge, Module, Quantity
from fabricprobe.rules.links import at_port

WORDS: dict[Quantity, tuple[str, str, str]] = {  # symptom, name and unit; causes before effects
    "voltage_v": ("voltage", "supply voltage", "V"),
    "temperature_c": ("temperature", "temperature", "C"),
    "tx_dbm": ("tx-power", "transmit power", "dBm"),
    "bias_ma": ("bias", "laser bias", "mA"),
    "rx_dbm": ("rx-power", "receive power", "dBm"),
}
WORKING_VOLTS = (1.5, 5.0)  # on any other supply a module could not have answered
CLEAN = "Clean and reseat both ends of its cable."
SENSELESS = "optics: some modules give no limits, or impossible ones, so those were not judged"


class Breach(NamedTuple):
    quantity: Quantity
    lane: int  # from 1; 0 where there is only one reading
    measured: float
    limit: float
    severity: Severity

    @property
    def low(self) -> bool:
        return self.measured < self.limit

    @property
    def evidence(self) -> Evidence:
        _, name, unit = WORDS[self.quantity]
        what = f"{name} on lane {self.lane}" if self.lane else name
        return Evidence(what, self.measured, self.limit, unit)

    def __str__(self) -> str:
        seen, level = self.evidence, "alarm" if self.severity == "fault" else "warning"
        side = f"{'below' if self.low else 'above'} the module's {level} limit"
        return f"a {seen.what} of {self.measured:g} {seen.unit}, {side} of {self.limit:g}"


def dark(dbm: float | None) -> bool:
    return dbm is not None and dbm <= DARK_DBM


def has_limits(gauge: Gauge) -> bool:
    """Whether it has limits, and they stand in a possible order."""
    return _in_order(gauge.low_alarm, gauge.low_warning, gauge.high_warning, gauge.high_alarm)


@lru_cache(maxsize=256)  # like modules have the same
def _in_order(*limits: float | None) -> bool:
    known = [limit for limit in limits if limit is not None]
    return len(known) == 1 or (bool(known) and known == sorted(known) and known[0] < known[-1])


def laser_off(module: Module) -> bool:
    """No light and no current on any lane: a port that is switched off looks like this."""
    sent, bias = module.gauges.get("tx_dbm"), module.gauges.get("bias_ma")
    unlit = sent is not None and all(map(dark, sent.lanes))
    return unlit and not module.link_up and not (bias and any(bias.lanes))


def believed(module: Module) -> dict[Quantity, Gauge]:
    """The readings that mean something, with None for a lane that is not in use."""
    gauges = dict(module.gauges)
    volts = gauges["voltage_v"].lanes if "voltage_v" in gauges else ()
    if module.medium in ("copper", "absent") or any(
        volt is not None and not WORKING_VOLTS[0] < volt < WORKING_VOLTS[1] for volt in volts
    ):
        return {}
    if laser_off(module):
        return {name: gauges[name] for name in gauges if name not in ("tx_dbm", "bias_ma")}
    received, sent, bias = (gauges[name].lanes if name in gauges else () for name in PER_LANE)
    if any(bias) and received and sent and not any(map(dark, received + sent)):
        return gauges
    unused = {
        lane
        for lane, (rx, tx) in enumerate(zip(received, sent, strict=False))
        if dark(rx) and dark(tx) and not any(bias[lane : lane + 1])
    }
    for name, lanes in zip(PER_LANE, (received, sent, bias), strict=True):
        nothing = not any(lanes) if name == "bias_ma" else all(map(dark, lanes))
        if nothing and module.link_up:  # a live link has both, so the module does not measure it
            gauges.pop(name, None)
    if unused:
        gauges |= {name: gauges[name].without(unused) for name in PER_LANE if name in gauges}
    return gauges


def breaches(gauges: dict[Quantity, Gauge]) -> list[Breach]:
    found = []
    for quantity in WORDS:
        if (gauge := gauges.get(quantity)) and has_limits(gauge):
            for lane, value in enumerate(gauge.lanes, 1 if len(gauge.lanes) > 1 else 0):
                if value is not None and (passed := _passed(gauge, value)):
                    found.append(Breach(quantity, lane, value, *passed))
    return sorted(found, key=_urgency)


def _urgency(breach: Breach) -> tuple[bool, int, float]:
    """Alarms first, then causes before effects, then the lane that is furthest out."""
    beyond = abs(breach.measured - breach.limit)
    return breach.severity != "fault", list(WORDS).index(breach.quantity), -beyond


def _passed(gauge: Gauge, value: float) -> tuple[float, Severity] | None:
    if gauge.low_alarm is not None and value < gauge.low_alarm:
        return gauge.low_alarm, "fault"
    if gauge.high_alarm is not None and value > gauge.high_alarm:
        return gauge.high_alarm, "fault"
    if gauge.low_warning is not None and value < gauge.low_warning:
        return gauge.low_warning, "warning"
    if gauge.high_warning is not None and value > gauge.high_warning:
        return gauge.high_warning, "warning"
    return None


def faults_raised(module: Module) -> list[str]:
    """Flags stay raised until they are read, so those that only repeat a reading are left out."""
    return [flag for flag in module.flags if "fault" in flag.lower()]


def judge_module(end: End, module: Module, limits: Limits, check: Check) -> None:
    def found(
        symptom: str, says: str, action: str, parts: list[Part], *seen: Evidence, fault: bool
    ) -> None:
        if module.one_piece or module.medium == "copper":
            parts = ["cable" if part == "optic" else part for part in parts]
        severity: Severity = "fault" if fault else "warning"
        check.findings.append(
            at_port(*end, symptom, says, action, dict.fromkeys(parts), *seen, severity=severity)
        )

    gauges = believed(module)
    outside = breaches(gauges)
    name = f"{'cable' if module.one_piece else 'module'} {module.serial}".strip()
    renew = f"Reseat {name}; if that fails, replace it."
    for quantity in dict.fromkeys(breach.quantity for breach in outside):
        worst, *others = (breach for breach in outside if breach.quantity == quantity)
        action, parts = _remedy(worst, module, renew)
        seen = (breach.evidence for breach in (worst, *others))
        fault = worst.severity == "fault"
        found(WORDS[quantity][0], f"has {worst}.", action, parts, *seen, fault=fault)
    if raised := faults_raised(module):
        flags = Evidence("flags raised", ", ".join(module.flags))
        says = f"has a module that reports: {', '.join(raised)}."
        stopped = module.link_up is False or laser_off(module)
        found("module-fault", says, renew, ["optic"], flags, fault=stopped)
    elif laser_off(module):
        action = f"Check that the port is enabled. {renew}"
        found("tx-power", "has its laser off.", action, ["config", "optic"], fault=False)
    for symptom, noisy in _bit_errors(module, limits):
        says = "has had a poor signal" if symptom == "signal" else "has lost data"
        says += " since its counters were last cleared."
        found(symptom, says, CLEAN, ["cable", "optic"], noisy, fault=False)
    unjudged = not (gauges and all(map(has_limits, gauges.values())))
    if module.medium == "optical" and unjudged and SENSELESS not in check.left_out:
        check.left_out.append(SENSELESS)


def _remedy(breach: Breach, module: Module, renew: str) -> tuple[str, list[Part]]:
    if breach.quantity == "temperature_c":
        return f"Check the airflow over its cage. {renew}", ["optic"]
    if breach.quantity != "rx_dbm" or module.one_piece:
        return renew, ["optic"]
    if not breach.low:
        return "Check that the far module is of a kind made for so short a fibre.", ["optic"]
    first = "Check that the far end is plugged in and enabled. " if dark(breach.measured) else ""
    then = "If that fails, read the far module: replace it if it sends too little, else the fibre."
    return f"{first}{CLEAN} {then}", ["cable", "optic"]


def _bit_errors(module: Module, limits: Limits) -> Iterator[tuple[str, Evidence]]:
    # Where there is a symbol rate, the link resends what FEC could not mend.
    lost = ("effective", module.effective_ber)
    if module.symbol_ber is not None:
        lost = ("symbol", module.symbol_ber)
    for kind, ber, most in (
        ("raw", module.raw_ber, limits.raw_ber),
        (*lost, limits.bit_error_rate),
    ):
        if ber and ber > most:
            yield "signal" if kind == "raw" else "old-errors", Evidence(f"{kind} BER", ber, most)
    if module.complaint:
        yield "signal", Evidence("the firmware says", module.complaint)


def judge_margin(end: End, before: Counters, after: Counters, limits: Limits, check: Check) -> None:
    growth = {
        int(name[8:]): count - before.values.get(name, count)
        for name, count in after.values.items()
        if name.startswith("fec_bin_")
    }
    deep = sorted(size for size in growth if size >= limits.fec_bin and growth[size] > 0)
    if deep and min(growth.values()) >= 0:  # a bin that shrank was cleared meanwhile
        says = f"needed up to {deep[-1]} symbols of a codeword mended during the run."
        seen = (Evidence(f"growth of fec_bin_{size}", growth[size], 0) for size in deep)
        action = f"Its error correction has little margin left. {CLEAN}"
        check.findings.append(
            at_port(*end, "fec-margin", says, action, ("cable", "optic"), *seen, severity="warning")
        )
