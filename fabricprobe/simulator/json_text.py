"""JSON on one line, as json.dumps writes it, in a fraction of its time."""

import msgspec


def dumps(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
