"""Error counters are judged by their growth. Old errors do not fail a repaired part."""

from collections.abc import Container

from fabricprobe.model.result import Check, Evidence, Part
from fabricprobe.probes.counters import Counters
from fabricprobe.rules.links import SWAP, WIRE, at_port

# Damage on this link. Discards, waits and errors marked by an earlier hop are not.
ERRORS = (
    "symbol_error port_rcv_errors local_link_integrity_errors"  # InfiniBand in sysfs
    " SymbolErrorCounter PortRcvErrors LocalLinkIntegrityErrors PortLocalPhysicalErrors"
    " rx_crc_errors_phy rx_symbol_err_phy rx_pcs_symbol_err_phy"  # mlx5
    " rx_fcs_err_frames rx_fec_uncorrectable_blocks"  # bnxt
    " rx_crc_errors"  # any network interface
    " crc_errors symbol_errors fec_uncorrectable"  # switches and mlxlink
).split()
FLAPS = (
    "link_downed link_error_recovery LinkDownedCounter LinkErrorRecoveryCounter"
    " link_down_events_phy link_down_events flaps"
).split()
PHYSICAL = {*ERRORS, *FLAPS}
CODEWORDS = {"fec_uncorrectable", "rx_fec_uncorrectable_blocks"}
BITS_OF_A_LOST_CODEWORD = 16  # at least, as RS(544,514) mends 15 symbols
BAD_FRAMES = {"rx_crc_errors_phy", "rx_fcs_err_frames", "rx_crc_errors", "crc_errors"}
# Where these grow the link has error correction, which counts any damage that it cannot mend.
CORRECTED = ("rx_corrected_bits_phy", "fec_corrected", "fec_bin_1")
BYTES_PER_COUNT = {"port_xmit_data": 4, "port_rcv_data": 4, "tx_bytes": 1, "rx_bytes": 1}


def readable(node: str, port: str, counters: Counters, check: Check) -> None:
    if counters.saturated:
        full = ", ".join(counters.saturated)
        reason = f"{full} is full and cannot show new errors; have it cleared"
        check.skip(node or None, port or None, reason)
    elif not any(name in counters.values for name in ERRORS):
        check.skip(node or None, port or None, "the port shows no error counter that is known here")


def judge_totals(counters: Counters, check: Check, node: str = "") -> None:
    """One reading cannot tell the age of an error, so it gives a warning at most."""
    readable(node, counters.port, counters, check)
    if seen := [
        Evidence(n, counters.values[n], 0) for n in ERRORS + FLAPS if counters.values.get(n)
    ]:
        says = "has counted errors or link drops of unknown age."
        action = "Read the counters again after a load: only their growth convicts."
        check.findings.append(
            at_port(
                node, counters.port, "old-errors", says, action, WIRE, *seen, severity="warning"
            )
        )


def growth(before: Counters, after: Counters, only: Container[str] | None = None) -> dict[str, int]:
    old, new = before.values, after.values
    wanted = new if only is None else only
    return {name: new[name] - old[name] for name in new if name in wanted and name in old}


def judge_growth(
    node: str,
    port: str,
    before: Counters,
    after: Counters,
    allowed: float,
    check: Check,
    passed_on: int | None = None,
) -> None:
    """`passed_on` counts the frames that the far switch knew were bad as it sent them."""
    physical = growth(before, after, PHYSICAL)
    if any(count < 0 for count in physical.values()):
        check.skip(node, port, "its counters were reset during the run")
    else:
        readable(node, port, after, check)
    grown = {name: count for name, count in physical.items() if count > 0}
    if not grown:
        return
    limits = {name: 0 if name in FLAPS else int(allowed) for name in grown}
    for name in grown.keys() & CODEWORDS:  # a stray one or two befall sound links
        limits[name] = min(limits[name], max(2, int(allowed / BITS_OF_A_LOST_CODEWORD)))
    parts: tuple[Part, ...] = ("cable", "optic", "port")
    symptom, says, action = "errors", f"counted {max(grown.values()):,} errors", SWAP
    if any(name in FLAPS for name in grown):
        symptom, says, parts = "flap", "lost or retrained its link", WIRE
    elif grown.keys() <= BAD_FRAMES:  # a cut-through switch forwards a frame before it can check it
        if passed_on is not None and 2 * passed_on >= max(grown.values()):
            return
        if passed_on is None and any(growth(before, after, CORRECTED).values()):
            symptom, parts = "damaged", ("switch",)
            says = f"got {max(grown.values()):,} frames that were damaged before its own link"
            action = "Look for receive errors on the switches: list them in the inventory."
    check.findings.append(
        at_port(
            node,
            port,
            symptom,
            f"{says} during the run.",
            action,
            parts,
            *(Evidence(f"growth of {name}", grown[name], limits[name]) for name in grown),
            severity="fault" if any(grown[n] > limits[n] for n in grown) else "warning",
        )
    )


def carried_gbps(before: Counters, after: Counters, seconds: float) -> float:
    """The traffic in the busier direction between two readings."""
    moved = (
        (after.values[name] - before.values[name]) * size
        for name, size in BYTES_PER_COUNT.items()
        if name in before.values and name in after.values
    )
    return max(moved, default=0) * 8e-9 / max(seconds, 1e-3)
