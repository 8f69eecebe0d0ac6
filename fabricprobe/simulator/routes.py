"""The shortest ways between switches, over the links that are up."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fabricprobe.simulator.fabric import Switch, World
from fabricprobe.simulator.hardware import Card
from fabricprobe.simulator.sockets import Socket

Ints = NDArray[np.int64]
Chooser = Callable[[Ints, Ints], Ints]  # from walkers and their switches to any number for each
NONE = -1
FAR = 100


def mixed(*keys: Ints) -> Ints:
    """A hash that is never negative."""
    state = np.zeros(np.broadcast(*keys).shape, np.uint64)
    for key in keys:
        state = (state + key.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    return (state * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(33)).astype(np.int64)


class Routes:
    """Switches go by their place in the World, and a hop by the index of the socket that sends."""

    def __init__(self, world: World) -> None:
        self.world = world
        switches = list(world.switches.values())
        self.number = {switch: number for number, switch in enumerate(switches)}
        trunks = [
            [(s.index, self.number[far]) for s in switch.sockets.values() if (far := _beyond(s))]
            for switch in switches
        ]
        shape = len(switches), max(1, *map(len, trunks))
        self._out, self._next = np.full(shape, NONE), np.full(shape, NONE)
        for number, row in enumerate(trunks):
            if row:
                self._out[number, : len(row)], self._next[number, : len(row)] = zip(
                    *row, strict=True
                )
        self._stride = np.array([switch.stride for switch in switches])
        self._first = np.array([self.number[world.planes[s.plane].switches[0]] for s in switches])
        # From each switch to each of its own plane. NONE leads to the last row, which is far.
        widest = max(len(plane.switches) for plane in world.planes)
        self._distance = np.full((len(switches) + 1, widest), FAR, np.int8)
        for plane in world.planes:
            self._measure(self.number[plane.switches[0]], len(plane.switches))

    def leaf(self, card: Card) -> int:
        owner = card.socket.ends[-1].owner
        return self.number[owner] if isinstance(owner, Switch) else NONE

    def distance(self, at: int, goal: int) -> int:
        """In hops between switches, or FAR."""
        first = self._first[goal]
        return int(self._distance[at, goal - first]) if self._first[at] == first else FAR

    def ways(self, at: Ints, goal: Ints) -> Ints:
        """How many ports lead closer."""
        _, counts, pair = self._closer(at, goal)
        return counts[pair]

    def by_table(self, goal: Ints, port: Ints) -> Chooser:
        """Static routes to the given ports of the given switches."""
        place = (goal - self._first[goal]) * self.world.scenario.leaf_size + port - 1
        if self.world.scenario.tables == "ftree":
            return lambda walkers, at: place[walkers] // self._stride[at]
        # Each switch deals a leaf's hosts evenly to its ports, with no regard for other switches.
        seed = np.array(self.world.scenario.seed % 2**32)
        return lambda walkers, at: port[walkers] + mixed(seed, at, goal[walkers])

    def walk(self, start: Ints, goal: Ints, choose: Chooser) -> Ints:
        """A row of hops for each walker, padded with NONE. There must be a way."""
        at, columns = start.copy(), []
        while (walkers := np.flatnonzero(at != goal)).size:
            here = at[walkers]
            slot = self._step(here, goal[walkers], choose(walkers, here))
            columns.append(np.full(len(at), NONE))
            columns[-1][walkers], at[walkers] = self._out[here, slot], self._next[here, slot]
        return np.column_stack(columns) if columns else np.empty((len(at), 0), np.int64)

    def table(self, switch: Switch) -> tuple[Ints, Ints]:
        """The LIDs that have a route, and the output port for each."""
        here = self.number[switch]
        first, (lids, goals, ports) = self._first[here], self._addresses[switch.plane]
        distance = self._distance[here]
        # For each switch of the plane, this one's ports that lead closer to it.
        closer = (self._distance[self._next[here]] < distance).T
        counts, exits = closer.sum(axis=1), self._out[here, np.nonzero(closer)[1]]
        beyond = np.flatnonzero(counts[goals - first])
        goal, chosen = goals[beyond] - first, ports.copy()
        choice = self.by_table(goals, ports)(beyond, np.array([here]))
        turn = (np.cumsum(counts) - counts)[goal] + choice % counts[goal]
        chosen[beyond] = exits[turn] - switch.sockets[1].index + 1
        reached = distance[goals - first] < FAR
        return lids[reached], chosen[reached]

    @cached_property
    def _addresses(self) -> list[Ints]:
        """For each plane, three rows: the LIDs, their switches and their ports there."""
        return [
            np.array(
                [
                    (lid, self.number[member], 0)
                    if isinstance(member, Switch)
                    else (lid, self.leaf(member), member.socket.ends[-1].number)
                    for lid, member in plane.by_lid.items()
                ],
                np.int64,
            )
            .reshape(-1, 3)
            .T.copy()
            for plane in self.world.planes
        ]

    def _step(self, at: Ints, goal: Ints, choice: Ints) -> Ints:
        slots, counts, pair = self._closer(at, goal)
        return np.asarray(slots[pair, choice % counts[pair]])

    def _closer(self, at: Ints, goal: Ints) -> tuple[Ints, Ints, Ints]:
        """For each distinct pair, the slots that lead closer and how many; then each row's pair."""
        pairs, pair = np.unique(at * len(self._out) + goal, return_inverse=True)
        at, goal = np.divmod(pairs, len(self._out))
        goal = goal - self._first[goal]
        closer = self._distance[self._next[at], goal[:, None]] < self._distance[at, goal][:, None]
        return np.argsort(~closer, axis=1, kind="stable"), closer.sum(axis=1), pair

    def _measure(self, first: int, count: int) -> None:
        following = self._next[first : first + count]
        rows, slots = np.nonzero(following != NONE)
        linked = np.zeros((count, count), np.float32)
        linked[rows, following[rows, slots] - first] = 1
        distance = self._distance[first : first + count, :count]
        frontier, hops = np.eye(count, dtype=bool), 0
        while frontier.any():
            distance[frontier] = hops
            frontier, hops = (linked @ frontier > 0) & (distance == FAR), hops + 1


def _beyond(socket: Socket) -> Switch | None:
    owner = socket.peer.owner if socket.up and socket.peer else None
    return owner if isinstance(owner, Switch) else None
