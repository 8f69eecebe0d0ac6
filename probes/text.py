"""What the parsers share."""

import re
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
UNBUFFERED = ("stdbuf", "-oL")  # so that we see how far a tool got while it still runs


class Unreadable(ValueError):
    """The text is not in the tool's format."""


@dataclass(frozen=True, slots=True)
class Listing(Generic[Item]):
    items: tuple[Item, ...]
    cut_short: str = ""  # why there may be more than this


def fields(text: str) -> dict[str, str]:
    """The "name: value" lines of a block."""
    pairs = (line.partition(":") for line in text.splitlines())
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def blocks(heading: str, text: str) -> list[tuple[str, str]]:
    """(the heading's one group, the text up to the next heading) for each heading."""
    pieces = re.split(heading, text, flags=re.MULTILINE)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


def port_name(device: str, number: int) -> str:
    return device if number == 1 else f"{device}/{number}"


def script(name: str, body: str, *arguments: str) -> tuple[str, ...]:
    """A fixed sh script. Anything that came from a host or a user goes in as an argument."""
    return ("sh", "-c", body, name, *arguments)
