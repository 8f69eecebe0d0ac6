"""One diagnosis over the findings of all checks: one finding for each part to touch."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from fabricprobe.diagnosis.cases import Case, gather
from fabricprobe.diagnosis.nodes import join_nodes
from fabricprobe.diagnosis.shared import fold_paths, fold_shared
from fabricprobe.diagnosis.units import Units
from fabricprobe.inventory.profile import Limits
from fabricprobe.model.result import Finding, Suspect, joined
from fabricprobe.model.topology import End, Topology
from fabricprobe.probes.optics import Module

HINTS = ("drops", "mtu", "errors", "fec-margin")  # warnings of now, and of one link


def name_parts(
    findings: Iterable[Finding],
    topology: Topology,
    modules: Mapping[End, Module],
    limits: Limits,
    cards: Mapping[End, str] | None = None,
    judged: Collection[End] | None = None,
) -> list[Finding]:
    """`cards` gives each host port's card, and `judged` the ports that were looked at."""
    units = Units(topology, modules, cards or {})
    cases = gather(_without_echoes(join_nodes(list(findings))), units)
    for case in cases:
        case.weigh(units, limits)
    fold_shared(cases, units, topology.link_at if judged is None else judged)
    _yield_to_rivals(cases)
    fold_paths(cases, topology)
    return [units.located(joined(case.findings)) for case in cases if case.findings]


def _without_echoes(findings: list[Finding]) -> list[Finding]:
    """Frames that were damaged on one link are counted again wherever they arrive."""
    echoes = [finding for finding in findings if finding.symptom == "damaged"]
    others = [finding for finding in findings if finding.symptom != "damaged"]
    if not echoes or any(f.symptom == "errors" and f.severity == "fault" for f in others):
        return others
    lead = min(echoes, key=lambda finding: finding.severity != "fault")
    summary = f"{len(echoes)} ports got frames damaged on a link whose counters were not read."
    one = replace(
        lead, place="fabric", summary=summary, suspects=(Suspect("unknown"),), evidence=()
    )
    return [*others, joined([one, *echoes])]


def _yield_to_rivals(cases: list[Case]) -> None:
    """Where flows could not tell several links apart, counters and light may have."""
    unsure = [case for case in cases if case.findings and all(f.rivals for f in case.findings)]
    sure = [case for case in cases if case.bad and not all(f.rivals for f in case.findings)]
    hints = [
        case for case in cases if case.findings and not case.bad and case.lead.symptom in HINTS
    ]
    for among in (sure, hints, unsure):
        case_at = {end: case for case in among if case.findings for end in case.ends}
        for case in unsure:
            rivals = (case_at.get(end) for finding in case.findings for end in finding.rivals)
            rival = next((r for r in rivals if r and r.findings and r is not case), None)
            if rival and among is hints and case.bad:
                rival.absorb([case], _confirmed(rival.lead, case.lead))
            elif rival and rival.bad:
                rival.absorb([case])


def _confirmed(hint: Finding, fault: Finding) -> Finding:
    first = hint.suspects[0]
    place = f"{first.node} {first.port}"
    if hint.symptom != "drops":
        return replace(
            hint,
            severity="fault",
            summary=f"{hint.summary} Flows across it are bad too.",
            evidence=(),
        )
    how = "are slow" if fault.symptom == "slow" else "fail"
    summary = f"{place} drops packets, and flows across it {how}."
    action = "Check that its MTU is no smaller than the hosts', then its queue settings."
    return Finding(place, "drops", "fault", summary, action, hint.suspects)
