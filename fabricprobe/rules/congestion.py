"""What the many names of congestion counters come to, on a card or a switch."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

NAMES = {
    "resent": "out_of_sequence|packet_seq_err|local_ack_timeout_err",
    "hurried": "roce_adp_retrans",
    "queue_drops": "tx_discards|queue_drops|rx_discards_phy|rx_prio._discards",
    "entry_drops": "rx_discards",
    "infiniband_drops": "PortXmitDiscards",
    "pauses_sent": "tx_pause|tx_prio._pause",
    "pauses_received": "rx_pause|rx_prio._pause",
    "waits": "PortXmitWait|port_xmit_wait",
    "marks": "ecn_marked|np_ecn_marked_roce_packets|np_cnp_sent|rp_cnp_handled",
    "storms": "pause_storms|tx_pause_storm_error_events",
    "oversize": "oversize|rx_oversize_pkts_phy",
}
KINDS = re.compile("|".join(f"(?P<{kind}>{names})" for kind, names in NAMES.items()))


class Signs(NamedTuple):
    """Counters of one kind overlap, so each figure is the greatest of them and not their sum."""

    resent: int = 0  # a card saw that a packet was lost
    hurried: int = 0  # a card resent early, which a long pause can also cause
    queue_drops: int = 0  # for lack of room, on a switch's way out or a card's way in
    entry_drops: int = 0  # on a switch's way in, which also counts frames that it filters
    infiniband_drops: int = 0
    pauses_sent: int = 0
    pauses_received: int = 0
    waits: int = 0
    marks: int = 0
    storms: int = 0
    oversize: int = 0
    counts_loss: bool = False  # it has the counters that `resent` comes from

    @property
    def felt(self) -> int:
        return max(self.resent, self.hurried)

    @property
    def drops(self) -> int:
        return max(self.queue_drops, self.entry_drops, self.infiniband_drops)


def signs(growth: Mapping[str, int]) -> Signs:
    found: dict[str, int] = {}
    for name, count in growth.items():
        if count > 0 and (kind := _kind(name)):
            found[kind] = max(found.get(kind, 0), count)
    counts_loss = not growth.keys().isdisjoint(NAMES["resent"].split("|"))
    return Signs(**found, counts_loss=counts_loss)


@cache
def _kind(name: str) -> str | None:
    match = KINDS.fullmatch(name)
    return match.lastgroup if match else None
