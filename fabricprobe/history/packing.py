"""The model's types as JSON and back, and long columns of values as few bytes.

A field that was stored and is no longer known is passed over, and a new one gets its default.
"""

import json
import zlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np


def dumps(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return {field.name: getattr(value, field.name) for field in fields(value)}


@cache
def hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


@cache
def _unwrapped(hint: Any) -> tuple[Any, Any, tuple[Any, ...]]:
    """Without its None; then its origin and arguments."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return _unwrapped(next(kind for kind in inner if kind is not NoneType))
    return hint, origin, inner


def build(hint: Any, data: Any) -> Any:
    """Unlike pydantic, this leaves a count a whole number where a float would do."""
    if not isinstance(data, list | dict):
        return data
    hint, origin, inner = _unwrapped(hint)
    if origin is tuple and inner[-1] is not Ellipsis:
        return tuple(map(build, inner, data))
    if origin in (tuple, list):
        return origin(build(inner[0], item) for item in data)
    if isinstance(data, dict) and isinstance(hint, type) and is_dataclass(hint):
        known = hints(hint)
        return hint(**{name: build(known[name], data[name]) for name in data if name in known})
    return hint(*data) if hasattr(hint, "_fields") else data


def pack(values: Iterable[Hashable]) -> bytes:
    """The distinct values, then each row's index among them, low bytes first. Not yet deflated."""
    distinct: dict[Hashable, int] = {}
    indexes = np.array([distinct.setdefault(value, len(distinct)) for value in values], "<u4")
    return dumps(list(distinct)).encode() + b"\n" + indexes.view("u1").reshape(-1, 4).T.tobytes()


def unpack(deflated: bytes, hint: Any) -> list[Any]:
    text, _, planes = zlib.decompress(deflated).partition(b"\n")
    indexes = np.frombuffer(planes, "u1").reshape(4, -1).T.copy().view("<u4").ravel()
    distinct = [build(hint, value) for value in json.loads(text)]
    return [distinct[index] for index in indexes.tolist()]
