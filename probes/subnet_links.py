"""Turns scans of InfiniBand subnets into a Topology."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fabricprobe.model.topology import End, Link, Topology
from fabricprobe.probes.node_names import Names, aggregates
from fabricprobe.probes.subnet import Row, Scan, Side, unlisted


def with_states(scan: Scan, states: Scan) -> Scan:
    """ibnetdiscover knows who is who. iblinkinfo adds states, best rates and unlinked ports."""
    more = {(row.near.guid, row.near.number): row for row in states.rows}
    rows = []
    for row in scan.rows:
        other = more.pop((row.near.guid, row.near.number), None)
        if other and other.far and other.mode == row.mode:
            row = Row(row.near, row.far, row.mode, row.gbps, other.best_gbps, other.state)
        rows.append(row)
    known = {node.guid for node in scan.nodes}
    rows += [row for row in more.values() if not row.far and row.near.guid in known]
    return replace(scan, rows=tuple(rows))


def sides_of(scans: Sequence[Scan]) -> Iterator[Side]:
    """Where a GUID comes twice, the later side knows at least as much."""
    for scan in scans:
        yield from (Side(n.guid, 0, n.lid, n.description, True) for n in scan.nodes if n.switch)
        yield from (row.near for row in scan.rows if not row.far)
        yield from (side for row in scan.rows if row.far for side in (row.near, row.far))


def short_of_rows(scan: Scan) -> set[str]:
    """The GUIDs of the switches that have more ports than rows."""
    rows = Counter(row.near.guid for row in scan.rows)
    return {node.guid for node in scan.nodes if node.switch and rows[node.guid] < node.port_count}


def end_of(side: Side, names: Names) -> End:
    end = names.end(side.guid, side.number)
    assert end, "the names were made from other scans"
    return end


def as_topology(scan: Scan, names: Names) -> Topology:
    links: dict[frozenset[End], Link] = {}
    down = {}
    # A switch's own rows go first, since only they have states.
    for row in sorted(scan.rows, key=lambda row: not row.near.switch):
        if aggregates(row.near) or (row.far and aggregates(row.far)):
            continue
        near = end_of(row.near, names)
        if row.far and not _idle_trunk(row):
            far = end_of(row.far, names)
            ends = frozenset((near, far))
            if ends not in links or not links[ends].gbps:
                links[ends] = Link(near, far, row.gbps, row.mode, row.best_gbps)
        elif row.near.switch and not row.unanswered:
            down[near] = row.state or "no link"
    unread = {side.guid for side in unlisted(scan.rows) if side.switch}
    unread |= {row.near.guid for row in scan.rows if row.unanswered and row.near.switch}
    return Topology(
        tuple(link for link in links.values() if link.a not in down and link.b not in down),
        frozenset(names.node(side.guid) for side in sides_of([scan]) if side.switch),
        down,
        frozenset(map(names.node, unread)),
    )


def _idle_trunk(row: Row) -> bool:
    """Trained, but not set up by the subnet manager, so that no route can use it."""
    between_switches = row.near.switch and row.far is not None and row.far.switch
    return between_switches and row.state.startswith(("Init", "Armed"))
