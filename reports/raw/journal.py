"""Streams raw.jsonl.gz, and parses only the lines that a finding may need."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

NAME = "raw.jsonl.gz"
HEAD = re.compile(rb'"host": ?"([^"]*)", ?"tool": ?"([^"]*)"')
Reader = TypeVar("Reader")


@dataclass(frozen=True, slots=True)
class Entry:
    visit: str
    host: str
    tool: str
    argv: list[str]
    ending: str
    status: int | None
    stdout: str
    stderr: str
    cpus: str = ""
    server: dict[str, Any] | None = None  # its host, argv and cpus


def entries(
    path: Path, readers_of: Callable[[str, str, bytes], list[Reader]]
) -> Iterator[tuple[Entry, list[Reader]]]:
    """Those that have readers, by their host, tool and bytes. A cut journal gives what it has."""
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as journal:
        for line in journal:
            head = HEAD.search(line)
            readers = head and readers_of(
                head[1].decode("latin-1"), head[2].decode("latin-1"), line
            )
            if readers and (entry := _parsed(line)):
                yield entry, readers


def _parsed(line: bytes) -> Entry | None:
    try:
        found = json.loads(line)
        return Entry(**{one.name: found[one.name] for one in fields(Entry) if one.name in found})
    except (ValueError, TypeError):
        return None
