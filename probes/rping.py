"""rping: a connection through rdma_cm, and a few checked reads and writes over it."""

import re
from dataclasses import dataclass

from fabricprobe.model.steps import PORT
from fabricprobe.probes.text import UNBUFFERED, Unreadable

COUNT = 3
READY_TEXT = "rdma_listen\n"  # rdma_cm's ports do not show among TCP's, so -d is used to see this
FAILURE = re.compile(
    r"cma event \w+, error -?\d+|cq completion failed status \d+|data mismatch!"
    r"|rdma_resolve_(?:addr|route): .*"
)
OTHER_LINES = re.compile(r"DISCONNECT EVENT|wait for \w+ state|^rdma_\w+: ", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Rping:
    pings: int  # the exit status says nothing: it is 0 whenever the peer disconnects
    failure: str
    disconnected: bool


def server(address: str) -> tuple[str, ...]:
    return (*UNBUFFERED, "rping", "-s", "-d", "-a", address, "-p", PORT, "-C", str(COUNT))


def client(source: str, target: str) -> tuple[str, ...]:
    return ("rping", "-c", "-v", "-V", "-I", source, "-a", target, "-p", PORT, "-C", str(COUNT))


def parse(text: str) -> Rping:
    pings = len(set(re.findall(r"ping data: rdma-ping-(\d+): ", text)))
    failure = FAILURE.search(text)
    if not (pings or failure or OTHER_LINES.search(text)):
        raise Unreadable("no line such as 'ping data: rdma-ping-0: ...'")
    return Rping(pings, failure[0] if failure else "", "DISCONNECT EVENT" in text)
