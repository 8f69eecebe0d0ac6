"""The real cluster: one connection per host for the whole run, all hosts at once."""

import itertools
import queue
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fabricprobe.inventory.cluster import Tools
from fabricprobe.inventory.profile import Deadlines
from fabricprobe.model.lanes import give_way
from fabricprobe.model.steps import Output, Step
from fabricprobe.remote.link import TICK_S, Link, Message
from fabricprobe.remote.logins import Logins, allow_open_files
from fabricprobe.remote.pipes import SshConfig, Transport
from fabricprobe.remote.switches import SwitchShells

GOODBYE_S = 3
BEATS = 5  # within the silence after which a host is given up


class RealCluster:
    def __init__(
        self,
        transport: Transport,
        tools: Tools,
        deadlines: Deadlines,
        jump_host_of: Callable[[str], str] | None = None,
        switches: SwitchShells | None = None,
    ) -> None:
        self._transport, self._tools, self._deadlines = transport, tools, deadlines
        self._switches = switches or SwitchShells(SshConfig(None), deadlines.connect_s)
        self._links: dict[str, Link] = {}
        self._inbox: queue.SimpleQueue[tuple[str, Message]] = queue.SimpleQueue()
        self._logins = Logins(jump_host_of)
        self._ids = itertools.count()
        self._running: dict[str, dict[int, Step]] = defaultdict(dict)
        self._id_of: dict[Step, int] = {}
        self._clients: dict[Step, list[Step]] = defaultdict(list)
        self._ended: dict[Step, deque[Output]] = {}  # each step has its visit's
        self._news = 0  # counts what any lane has taken in
        self._unsent: set[Link] = set()
        self._next_look = self._waited_s = 0.0
        self._closed = threading.Event()
        allow_open_files()
        # Each beat and each read waits this long for a thread that computes; the default is 5 ms.
        self._usual_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(0.0005)
        threading.Thread(target=self._beat, daemon=True).start()

    def run(self, steps: Sequence[Step]) -> Iterator[Output]:
        steps = list(dict.fromkeys(steps))  # each ends once, however often it is listed
        ended: deque[Output] = deque()
        self._ended |= dict.fromkeys(steps, ended)
        try:
            for step in steps:
                if step.server:
                    self._clients[step.server].append(step)
            for step in steps:
                if not step.server:
                    self._start(step)
            self._flush()
            for _ in steps:
                while not ended:
                    self._wait()
                yield ended.popleft()
        finally:
            for step in steps:
                self._forget(step)
                self._clients.pop(step, None)
                self._ended.pop(step, None)

    def close(self) -> None:
        """Waits for the runners to go, so that no probe outlives the command."""
        self._closed.set()
        self._switches.close()
        live = [link for link in self._links.values() if link.settled.is_set() and not link.lost]
        for link in live:
            link.end_input()
        deadline = time.monotonic() + GOODBYE_S
        for link in live:
            link.ended.wait(max(0, deadline - time.monotonic()))
        for link in self._links.values():
            link.close()
        sys.setswitchinterval(self._usual_interval_s)

    def _wait(self) -> None:
        """Blocks only when no lane has anything left to read."""
        news = self._news
        give_way()
        if news != self._news:
            return
        self._news += 1
        started = time.monotonic()
        try:
            arrived = [self._inbox.get(timeout=TICK_S)]
        except queue.Empty:
            arrived = []
        self._waited_s += min(time.monotonic() - started, TICK_S)
        arrived += [self._inbox.get() for _ in range(self._inbox.qsize())]
        for host, message in arrived:
            self._handle(host, message)
        if not arrived or time.monotonic() > self._next_look:
            for link in self._links.values():
                if not link.lost and (reason := link.overdue(self._waited_s)):
                    self._lose(link, reason)
            self._next_look, self._waited_s = time.monotonic() + TICK_S, 0
        self._flush()

    def _send(self, host: str, **message: Any) -> None:
        self._links[host].send(**message)
        self._unsent.add(self._links[host])

    def _flush(self) -> None:
        while self._unsent:
            self._unsent.pop().flush()

    def _beat(self) -> None:
        while not self._closed.wait(self._deadlines.silence_s / BEATS):
            for link in list(self._links.values()):
                link.beat()

    def _start(self, step: Step, port: int | None = None) -> None:
        if step.on_switch:
            self._switches.start(self._numbered(step), step, self._inbox)
            return
        if step.host not in self._links:
            self._links[step.host] = Link(
                step.host, self._transport, self._tools, self._deadlines, self._inbox, self._logins
            )
        link = self._links[step.host]
        if link.lost:
            self._end(Output(step, "lost", stderr=link.lost))
            return
        number = self._numbered(step)
        if step.claim:
            self._send(step.host, kind="claim", id=number, name=step.claim)
            return
        extra: dict[str, Any] = {"port": port}
        if step.listen:
            extra = {"listen": step.listen.first_port, "ready_text": step.listen.ready_text}
        argv = self._tools.prefix_for(step.tool) + step.argv
        extra |= {"argv": argv, "timeout_s": step.timeout_s, "cpus": step.cpus}
        self._send(step.host, kind="start", id=number, **extra)

    def _numbered(self, step: Step) -> int:
        number = self._id_of[step] = next(self._ids)
        self._running[step.host][number] = step
        return number

    def _forget(self, step: Step) -> None:
        if step in self._id_of:
            del self._running[step.host][self._id_of.pop(step)]

    def _handle(self, host: str, message: Message) -> None:
        kind = message.pop("kind")
        if kind == "lost":
            self._lose(self._links[host], message["reason"])
        elif step := self._running[host].get(message.pop("id")):
            if kind == "ended":
                self._end(Output(step, **message))
            else:
                for client in self._clients.pop(step, []):
                    self._start(client, message["port"])

    def _end(self, output: Output) -> None:
        step = output.step
        self._forget(step)
        if step.server and step.server in self._id_of:
            self._send(step.server.host, kind="stop", id=self._id_of[step.server])
        self._ended[step].append(output)
        for client in self._clients.pop(step, []):
            reason = output.problem or f"{step.tool} ended before it listened"
            self._end(Output(client, "unstarted", stderr=f"on {step.host}, {reason}"))
        if output.ending == "lost":
            for client, number in self._id_of.items():
                if client.server is step:
                    self._send(client.host, kind="stop", id=number)

    def _lose(self, link: Link, reason: str) -> None:
        link.lost = link.lost or reason
        link.close()
        for step in list(self._running[link.host].values()):
            self._end(Output(step, "lost", stderr=link.lost))
