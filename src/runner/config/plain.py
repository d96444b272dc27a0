"""Python values as plain data that YAML, JSON and checkpoints can hold, and back again."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from runner.errors import InputError

_ITEMS = "__items__"  # the pairs of a dict whose keys would not survive as dotted names

# What plain data lacks is written as {tag: content}.
_REBUILD: dict[str, Callable[[Any], Any]] = {
    "__tuple__": tuple,
    "__set__": set,
    "__deque__": lambda content: deque(*content),
    "__bytes__": bytes.fromhex,
    "__path__": Path,
    "__array__": lambda content: np.array(content[0], content[1]).reshape(content[2]),
    "__number__": lambda content: np.array(*content)[()],
}


def to_plain(value: Any, what: str, kept: tuple[type, ...] = ()) -> Any:
    """`what` names the value in a refusal. Instances of `kept` stay as they are."""

    def plain(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str) or isinstance(value, kept):
            return value
        if isinstance(value, Mapping):
            if all(type(key) is str and "." not in key for key in value):
                return {key: plain(item) for key, item in value.items()}
            return {_ITEMS: [[plain(key), plain(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            if isinstance(value, np.generic):
                return {"__number__": [value.item(), value.dtype.str]}
            return {"__array__": [value.ravel().tolist(), value.dtype.str, list(value.shape)]}
        if type(value) in (list, tuple, set):
            items = [plain(item) for item in value]
            return items if type(value) is list else {f"__{type(value).__name__}__": items}
        if type(value) is deque:
            return {"__deque__": [plain(list(value)), value.maxlen]}
        if type(value) is bytes:
            return {"__bytes__": value.hex()}
        if isinstance(value, PurePath):
            return {"__path__": str(value)}
        raise InputError(
            f"{what} holds a {type(value).__name__}, which cannot be stored with the run. Give "
            "numbers, text, paths, NumPy arrays, and lists, tuples or dicts of those, and let the "
            "environment build other objects from them."
        )

    return plain(value)


def from_plain(value: Any) -> Any:
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    values = {key: from_plain(item) for key, item in value.items()}
    if len(values) == 1 and (tag := next(iter(values))) in _REBUILD:
        return _REBUILD[tag](values[tag])
    return dict(values.pop(_ITEMS, ())) | values


def escaped(value: Any) -> Any:
    """Plain data for OmegaConf, which must not take any of its text for an interpolation."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(escaped, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
