"""The sentences that the terminal, HTML and JUnit views share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from fabricprobe.inventory.hosts import fold, natural
from fabricprobe.model.result import Check, Evidence, Finding, Result, Suspect, Untested


def printable(text: str) -> str:
    """Text from a host must not drive a terminal or break an XML file."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "?", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(result: Result) -> str:
    severities = Counter(finding.severity for finding in result.findings)
    facts = [count(severities[name], name) for name in ("fault", "warning") if severities[name]]
    if result.untested:
        facts.append("not everything was tested")
    if result.ports:
        facts.append(
            f"{result.links_loaded:,} of {count(len(result.ports), 'link')} loaded both ways"
        )
    label = result.verdict.upper() + (" (simulated)" if result.simulated else "")
    return f"{label}: {', '.join(facts)}" if facts else label


def suspects(finding: Finding) -> str:
    places = {(suspect.node, suspect.port) for suspect in finding.suspects}

    def named(suspect: Suspect) -> str:
        words: list[str] = [suspect.part]
        if len(places) > 1 and suspect.node and suspect.part != "unknown":
            words.append(f"at {suspect.node} {suspect.port}")
        if suspect.part == "port":
            words = ["switch port", *words[1:]]
        if suspect.peer_node and suspect.part != "unknown":
            words.append(f"({suspect.peer_node})")
        return " ".join([*words, *([f"(serial {suspect.serial})"] if suspect.serial else [])])

    return ", then ".join(map(named, finding.suspects))


def figure(value: float | str | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:g} {unit}".strip() if isinstance(value, float) else f"{value} {unit}".strip()


def evidence(item: Evidence) -> str:
    measured = "" if item.measured is None else f": {figure(item.measured, item.unit)}"
    limit = "" if item.limit is None else f" (limit {figure(item.limit)})"
    return item.what + measured + limit


def gaps(untested: Iterable[Untested]) -> list[str]:
    """One line for each reason, with its hosts folded."""
    ports_of: dict[tuple[str, str | None], set[str | None]] = defaultdict(set)
    checks: dict[str, dict[str, None]] = defaultdict(dict)
    for gap in untested:
        ports_of[gap.reason, gap.node].add(gap.port)
        checks[gap.reason][gap.check] = None
    nodes_of: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    for (reason, node), ports in ports_of.items():
        nodes_of[reason, ", ".join(sorted(filter(None, ports), key=natural))].append(node)
    return [
        f"{f'{fold(filter(None, nodes))} {names}'.strip() or ', '.join(checks[reason])}: {reason}"
        for (reason, names), nodes in nodes_of.items()
    ]


def details(check: Check) -> list[str]:
    lines = [f"{finding.summary} {finding.action}" for finding in check.findings]
    return [
        printable(line) for line in lines + [f"Not tested: {gap}" for gap in gaps(check.untested)]
    ]
