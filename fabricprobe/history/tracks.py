"""The latest readings and the baseline of each card and module, which go where the part goes."""

import json
from collections.abc import Iterator
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabricprobe.history.seen import Seen
from fabricprobe.model.record import EndRow, Metric
from fabricprobe.model.topology import End
from fabricprobe.probes.optics import DARK_DBM

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

WINDOW = 14
# Oldest first, and filled from the right. A time of 0 marks an empty place.
TRACK = np.dtype(
    [
        ("at", "<u4", WINDOW),
        ("value", "<f4", WINDOW),
        ("baseline", "<f4"),
        ("learned", "u1"),  # from how many readings
        ("flagged", "u1"),
    ]
)
METRICS: tuple[Metric, ...] = (
    *("send_gbps", "receive_gbps", "errors", "link_downs"),
    *("rx_dbm", "tx_dbm", "raw_ber"),
)
COLUMN = {metric: index for index, metric in enumerate(METRICS)}
KINDS = {"card": slice(0, 4), "module": slice(4, 7)}  # a switch's port counts as a card
BANDWIDTH, COUNTERS = slice(0, 2), slice(2, 4)
# At or below these nothing was measured: a failed flow, no light, a rate that was just cleared.
NOTHING = np.array([0, 0, -1, -1, DARK_DBM, DARK_DBM, 1e-30])
EMPTY = {kind: bytes(TRACK.itemsize * len(METRICS[span])) for kind, span in KINDS.items()}


class Part(NamedTuple):
    node: str
    port: str
    kind: str
    serial: str  # empty if it was never read
    card_serial: str | None
    hardware: str
    first_run: int
    last_run: int
    loaded: str | None
    tracks: bytes


def serial_of(row: EndRow, kind: str) -> str:
    return (row.module_serial if kind == "module" else row.guid or row.card_serial) or ""


def present(parts: Iterator[Any]) -> dict[tuple[str, str, str], Part]:
    """The card and the module that each port had when it was last seen."""
    return {part[:3]: part for part in sorted(map(Part._make, parts), key=lambda p: p.last_run)}


class Tracks:
    """One line of `table` for each end of a run, and one column for each metric."""

    def __init__(self, db: Connection, seen: Seen) -> None:
        self._db, self._seen = db, seen
        self.rows = list(seen.rows.values())
        self.line = {end: index for index, end in enumerate(seen.rows)}
        self.at = min(max(1, int(seen.at)), 2**32 - 1)
        each = [row.values for row in self.rows]
        read = [[values.get(metric, np.nan) for values in each] for metric in METRICS]
        values = np.array(read, "f4").T.astype(float, order="C")
        self.now: Floats = np.where((values > NOTHING) & np.isfinite(values), values, np.nan)
        query = "SELECT * FROM parts WHERE node IN (SELECT value FROM json_each(?))"
        self._held = present(db.execute(query, (json.dumps(sorted(seen.nodes)),)))
        self._has_parts = bool(db.execute("SELECT 1 FROM parts").fetchone())
        self._changed: dict[str, set[End]] = {kind: set() for kind in KINDS}
        self._parts = {kind: [self._part(row, kind) for row in self.rows] for kind in KINDS}
        blobs = (
            part.tracks if part else EMPTY[kind]
            for pair in zip(*self._parts.values(), strict=True)
            for kind, part in zip(KINDS, pair, strict=True)
        )
        self.table = np.frombuffer(bytearray().join(blobs), TRACK).reshape(self.now.shape)
        self._settle()

    def series(self, metric: Metric) -> tuple[Floats, Floats]:
        """The times and values of each end, this run's last; NaN where there is none."""
        track = self.table[:, COLUMN[metric]]
        times = np.column_stack([track["at"], np.full(len(track), self.at)]).astype(float)
        values = np.column_stack([track["value"], self.now[:, COLUMN[metric]]])
        missing = (times == 0) | np.isnan(values) | (times > self.at)
        return np.where(missing, np.nan, times), np.where(missing, np.nan, values)

    def restart(self, ends: list[End], span: slice) -> None:
        """Forgets these metrics at both ends of each link."""
        both = (one for end in ends for one in self._seen.both(end))
        self.table[[self.line[end] for end in both if end in self.line], span] = np.zeros((), TRACK)

    def due(self, spacing_s: float) -> Flags:
        """Which readings are to be kept. One that is older than the last never is."""
        last = self.table["at"][..., -1].astype(float)
        return np.asarray(~np.isnan(self.now) & ((self.at - last >= spacing_s) | (last == 0)))

    def save(self, run: int, due: Flags) -> None:
        for name, new in (("at", np.full(due.shape, self.at)), ("value", self.now)):
            self.table[name][due] = np.column_stack([self.table[name][due][:, 1:], new[due]])
        self._db.executemany(
            "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (node, port, kind, serial) DO UPDATE SET last_run = excluded.last_run,"
            " hardware = excluded.hardware, loaded = excluded.loaded, tracks = excluded.tracks",
            (part for kind in KINDS for part in self._saved(kind, run)),
        )

    def _saved(self, kind: str, run: int) -> Iterator[tuple[Any, ...]]:
        span, card, size = KINDS[kind], kind == "card", len(EMPTY[kind])
        data = self.table[:, span].tobytes()
        rated = ~np.isnan(self.now[:, COLUMN["send_gbps"]])
        for line, (row, part) in enumerate(zip(self.rows, self._parts[kind], strict=True)):
            serial, tracks = serial_of(row, kind), data[line * size : (line + 1) * size]
            if card or part or serial or tracks != EMPTY[kind]:
                here = self._held.get((row.node, row.port, kind))
                loaded = self._seen.started if card and row.loaded else here and here.loaded
                hardware = part.hardware if part and not rated[line] else row.hardware
                facts = (serial or (part.serial if part else ""), row.card_serial if card else None)
                yield row.node, row.port, kind, *facts, hardware, run, run, loaded, tracks

    def _part(self, row: EndRow, kind: str) -> Part | None:
        here, serial = self._held.get((row.node, row.port, kind)), serial_of(row, kind)
        if here and serial in ("", here.serial):
            return here
        came = self._elsewhere(row, kind, serial) if serial and self._has_parts else None
        if came or here:
            self._changed[kind].add(row.end)
        return came

    def _elsewhere(self, row: EndRow, kind: str, serial: str) -> Part | None:
        """A twin module, or a cable with its modules fixed on, has one serial at several ports."""
        query = "SELECT * FROM parts WHERE serial = ? AND kind = ? ORDER BY last_run DESC LIMIT 16"
        found = list(map(Part._make, self._db.execute(query, (serial, kind))))
        for part in sorted(found, key=lambda part: (-part.last_run, part.port != row.port)):
            was = End(part.node, part.port)
            there = self._seen.rows.get(was)
            if was == row.end or (there and serial_of(there, kind) != serial):
                if not there or there.on_switch == row.on_switch:
                    return part
            elif not there and part.node != row.node and was != row.peer:
                return part
        return None

    def _settle(self) -> None:
        """What a change of parts does to the readings around it is no trend."""
        modules = self._changed["module"]
        self.restart([*self._changed["card"], *modules], COUNTERS)
        for end in modules:
            far = self._seen.peers.get(end, end)
            if far in self.line and far not in modules:
                heard = [COLUMN["rx_dbm"], COLUMN["raw_ber"]]
                self.table[self.line[far], heard] = np.zeros((), TRACK)
            # A moved module keeps what it has lost so far, but is not blamed for a longer fibre.
            light = self.table[self.line[end], COLUMN["rx_dbm"]]
            step = self.now[self.line[end], COLUMN["rx_dbm"]] - light["value"][-1]
            if light["learned"] and step < 0:
                light["baseline"] += step
        for line, (row, card) in enumerate(zip(self.rows, self._parts["card"], strict=True)):
            if card and card.hardware != row.hardware and row.values.get("send_gbps"):
                self.table[line, BANDWIDTH] = np.zeros((), TRACK)
