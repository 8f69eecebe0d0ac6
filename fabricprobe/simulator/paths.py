"""Which links a flow's packets take, under each kind of routing."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fabricprobe.simulator.fabric import Switch, World
from fabricprobe.simulator.hardware import Card
from fabricprobe.simulator.routes import NONE, Ints, Routes, mixed
from fabricprobe.simulator.sockets import Socket


class Transfer(NamedTuple):
    source: Card
    target: Card
    operation: str = "write"
    queue_pairs: int = 4
    near_memory: bool = True
    message_bytes: int = 65536
    flow_labels: tuple[int, ...] = ()  # dealt to the queue pairs in turn
    traffic_class: int = 0


@dataclass(frozen=True, slots=True)
class Streams:
    """A flow is one stream on a static route, one for each queue pair under ECMP, and one for each
    way out of its leaf under adaptive routing."""

    flow: Ints
    hops: Ints  # the pools crossed: the source's link first, and the target's last


class Paths:
    """Adaptive routing evens out the load within a pool of links. Otherwise each is a pool."""

    def __init__(self, world: World, routes: Routes, dice: np.random.Generator) -> None:
        self.world, self.routes, self.dice = world, routes, dice
        self.pool_of = np.arange(len(world.sockets))  # named for one of its sending sockets
        if world.scenario.routed_by == "adaptive":
            pools: dict[Hashable, int] = {}
            for socket in world.sockets:
                if key := _pool(socket):
                    self.pool_of[socket.index] = pools.setdefault(key, socket.index)

    def streams(self, transfers: Sequence[Transfer]) -> Streams:
        """Each flow's ends must reach each other."""
        routing, routes = self.world.scenario.routed_by, self.routes
        start, goal, port, first, last, counts = np.array(
            [self._ends(transfer) for transfer in transfers], np.int64
        ).T
        if routing != "ecmp":
            counts = routes.ways(start, goal) if routing == "adaptive" else np.ones_like(counts)
        counts = np.where(start == goal, 1, counts)
        flow = np.repeat(np.arange(len(transfers)), counts)
        turn = np.arange(len(flow)) - (np.cumsum(counts) - counts)[flow]
        start, goal = start[flow], goal[flow]
        if routing == "static":
            trunks = routes.walk(start, goal, routes.by_table(goal, port))
        else:
            entropy = self._entropy(transfers, flow, turn)

            def choose(walkers: Ints, at: Ints) -> Ints:
                if routing == "adaptive":
                    return np.where(
                        at == start[walkers], turn[walkers], mixed(entropy[walkers], at)
                    )
                return mixed(entropy[walkers], at)

            trunks = routes.walk(start, goal, choose)
        hops = np.column_stack([first[flow], trunks, last[flow]])
        return Streams(flow, np.where(hops == NONE, NONE, self.pool_of[hops]))

    def _ends(self, transfer: Transfer) -> tuple[int, ...]:
        source, target = transfer.source, transfer.target
        if source is target:
            return 0, 0, 0, NONE, NONE, 1
        last = target.socket.peer
        if not last:  # a storage card, whose switch is not modelled
            return 0, 0, 0, source.socket.index, NONE, 1
        leaves = self.routes.leaf(source), self.routes.leaf(target)
        return *leaves, last.number, source.socket.index, last.index, transfer.queue_pairs

    def _entropy(self, transfers: Sequence[Transfer], flow: Ints, turn: Ints) -> Ints:
        """New queue pairs hash anew. A flow label repeats its path between the same two ports."""
        entropy = self.dice.integers(2**62, size=len(flow))
        counts = np.array([len(transfer.flow_labels) for transfer in transfers])
        if (given := np.flatnonzero(counts[flow])).size:
            labels = np.array([label for transfer in transfers for label in transfer.flow_labels])
            ends = np.array([(t.source.socket.index, t.target.socket.index) for t in transfers])
            whose = flow[given]
            label = labels[(np.cumsum(counts) - counts)[whose] + turn[given] % counts[whose]]
            udp_port = (label & 0x3FFF) ^ (label >> 14)
            entropy[given] = np.where(label, mixed(udp_port, *ends[whose].T), entropy[given])
        return entropy


def _pool(socket: Socket) -> Hashable:
    """The links between a leaf and one spine are a pool, as are those between a spine and cores."""
    near, far = socket.owner, socket.ends[-1].owner
    if not (socket.up and isinstance(near, Switch) and isinstance(far, Switch)):
        return None
    return tuple("cores" if switch.tier == 3 else switch.name for switch in (near, far))
