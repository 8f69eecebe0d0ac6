"""The tables of our own `ibroute -n`, as bytes. A large fabric has many millions of rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fabricprobe.probes import ibroute
from fabricprobe.probes.text import Unreadable

START, ABOVE_ROWS = "Unicast lids", "Info \n"
LID = re.compile(r"of switch Lid (\d{1,5}) guid")
BLANK_ROW = b"0x0000 000 \n"
DIGITS = b"0123456789abcdef"
TO_ZERO, TO_VALUE = bytes.maketrans(DIGITS, b"0" * 16), bytes.maketrans(DIGITS, bytes(range(16)))


class Routes(NamedTuple):
    lid: int
    ports: bytes  # by destination LID
    flaw: str = ""


def parse(text: str, highest_lid: int) -> Iterator[Routes]:
    """A table with anything odd in it goes to the general parser, which says what."""
    for piece in text.split(START)[1:]:
        if regular := _regular(piece, highest_lid):
            yield regular
            continue
        with suppress(Unreadable):
            for table in ibroute.parse(START + piece).items:
                ports = b"" if table.flaw else table.as_bytes(highest_lid)
                yield Routes(table.lid or 0, ports, table.flaw)


def _regular(piece: str, highest_lid: int) -> Routes | None:
    head, _, body = piece.partition(ABOVE_ROWS)
    end = body.rfind("\n", 0, -1) + 1
    rows, count, lid = body[:end].encode(), end // len(BLANK_ROW), LID.search(head)
    whole = body[end:] == f"{count} valid lids dumped \n"
    if not (lid and count and whole and rows.translate(TO_ZERO) == BLANK_ROW * count):
        return None
    digits = np.frombuffer(rows.translate(TO_VALUE), np.uint8).reshape(count, -1).T
    zero, _, a, b, c, d, _, x, y, z = digits[:10].astype(np.int32, order="C")
    lids, ports = a << 12 | b << 8 | c << 4 | d, 100 * x + 10 * y + z
    garbled = zero.any() or max(y.max(), z.max()) > 9 or ports.max() > ibroute.NO_ROUTE
    if garbled or (np.diff(lids) <= 0).any():
        return None
    table = np.full(max(highest_lid, lids[-1]) + 1, ibroute.NO_ROUTE, np.uint8)
    table[lids] = ports
    return Routes(int(lid[1]), table.tobytes())
