"""Finding the episodes in nested dicts and lists, as pickles, HDF5 and callers have them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from runner.demos.blocks import Block, Stored, listing, natural_order
from runner.demos.names import Names
from runner.errors import InputError


def find_blocks(data: Any, where: str, names: Names) -> Iterator[Block]:
    """`data` is a dict of arrays, a list or dict of such episodes, or a list of steps."""
    if isinstance(data, Mapping):
        yield from _groups(_flatten(data), where, names)
    elif _is_list(data) and len(data) == 0:
        raise InputError(f"{where} is an empty list. Record at least one episode.")
    elif not _is_list(data) or not _holds_dicts(data):
        raise InputError(
            f"{where} holds a bare {type(data).__name__}, with no names to tell observations "
            "from actions. Save a dict, such as {'observations': ..., 'actions': ...}, or a "
            "list of such dicts."
        )
    elif all(isinstance(i, Mapping) and _is_step(_flatten(i), names) for i in data[:100]):
        yield from _groups(_flatten(_transpose(data)), where, names)
    else:
        for number, item in enumerate(data):
            yield from find_blocks(item, f"{where}, episode {number}", names)


def _groups(leaves: dict[str, Any], where: str, names: Names) -> Iterator[Block]:
    """The arrays themselves, or else the groups under them that hold observations."""
    if any(names.field(name) == "observations" for name in leaves):
        yield from _episodes(leaves, where, names)
        return
    children: dict[str, dict[str, Any]] = defaultdict(dict)
    wanted = set()
    for name, leaf in leaves.items():
        child, *rest = name.split("/")
        children[child]["/".join(rest)] = leaf
        if child not in wanted and any(
            names.field("/".join(rest[depth:])) == "observations" for depth in range(len(rest))
        ):
            wanted.add(child)
    if not wanted:
        yield _block(leaves, where)  # matching its names gives the message
    ordered = sorted(wanted, key=natural_order)
    if len({re.sub(r"\d+", "", child) for child in ordered}) > 1:
        raise InputError(
            f"{where} is ambiguous: {listing(ordered)} each hold observations, and are not "
            "numbered like episodes. Save the one that you want in a file of its own."
        )
    for child in ordered:
        yield from _groups(children[child], f"{where}, {child}", names)


def _episodes(leaves: dict[str, Any], where: str, names: Names) -> Iterator[Block]:
    """One block, unless the fields are lists of episodes that differ in length."""
    timed = ("observations", "actions", "rewards")
    per_step = [leaf for name, leaf in leaves.items() if names.field(name) in timed]
    if not all(map(_is_ragged, per_step)):
        yield _block(leaves, where)
        return
    count = len(per_step[0])
    lists = {}
    for name, leaf in leaves.items():
        if names.field(name):
            lists[name] = np.atleast_1d(leaf.read()) if isinstance(leaf, Stored) else leaf
            if (found := _length(lists[name])) != count:
                raise InputError(
                    f"{where}: '{name}' has {found or 1} items, but there are {count} episodes. "
                    "Save one item an episode in every field."
                )
    for number in range(count):
        episode = {name: leaf[number] for name, leaf in lists.items()}
        yield _block(episode, f"{where}, episode {number}")


def _block(leaves: dict[str, Any], where: str) -> Block:
    entries = {}
    for name, leaf in leaves.items():
        if isinstance(leaf, Stored):
            entries[name] = leaf
        elif isinstance(leaf, np.ndarray) and leaf.dtype != object:
            entries[name] = Stored.of(leaf)
        else:
            convert = partial(_array, leaf, f"{where}: '{name}'")
            entries[name] = Stored(math.prod(_shape(leaf)), np.dtype(np.float32), convert)
    return Block(where, entries)


def _flatten(data: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = value.tolist()
        if _is_list(value) and _holds_dicts(value):
            value = _transpose(value)
        if isinstance(value, Mapping):
            leaves |= _flatten(value, f"{prefix}{key}/")
        elif value is not None:
            leaves[f"{prefix}{key}"] = value
    return leaves


def _transpose(items: Any) -> dict[Any, list[Any]]:
    """A list of dicts as a dict of lists. What an item lacks is None, which is no number."""
    dicts = [_transpose(item) if _is_list(item) else item for item in items]
    dicts = [item if isinstance(item, Mapping) else {} for item in dicts]
    keys = dict.fromkeys(key for item in dicts for key in item)
    return {key: [item.get(key) for item in dicts] for key in keys}


def _is_step(leaves: dict[str, Any], names: Names) -> bool:
    """Whether a dict holds a single transition, and not an episode."""
    fields = {names.field(name): leaf for name, leaf in leaves.items()}
    observed, action = fields.get("observations"), fields.get("actions")
    if "rewards" in fields:
        # A vector environment of one gives rewards of shape (1,), as does an episode of one step.
        rewards = _length(fields["rewards"])
        return rewards is None or (rewards == 1 and _length(observed) == 1)
    if names.task is None:
        return math.prod(_shape(observed)) == (_length(observed) or 1)
    if action is not None:
        return len(_shape(action)) <= len(names.task.action_space.shape or ()) and (
            _shape(observed) == names.task.observation_space.shape or not _shape(action)
        )
    return _shape(observed) == names.task.observation_space.shape


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.ndim > 0
    return isinstance(value, list | tuple)


def _holds_dicts(value: Any) -> bool:
    while _is_list(value) and len(value):
        value = value[0]
    return isinstance(value, Mapping)


def _is_ragged(value: Any) -> bool:
    if not _is_list(value) or len(value) == 0 or _length(value[0]) is None:
        return False
    lengths = set(map(_length, value))
    return len(lengths) > 1 and None not in lengths


def _length(value: Any) -> int | None:
    return len(value) if _is_list(value) or getattr(value, "ndim", 0) > 0 else None


def _shape(value: Any) -> tuple[int, ...]:
    """The shape, going by the first item of each list."""
    if _is_list(value):
        return (len(value), *(_shape(value[0]) if len(value) else ()))
    return tuple(getattr(value, "shape", ()))


def _array(value: Any, what: str) -> np.ndarray:
    value = _without_tensors(value)
    try:
        return np.asarray(value)
    except ValueError:
        shapes = [np.asarray(item, dtype=object).shape for item in value]
        row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise InputError(
            f"{what} has shape {shapes[row]} at row {row} and {shapes[0]} at row 0, so it is not "
            "an array of numbers. Give every row the same shape; mind that reset() returns "
            "(observation, info)."
        ) from None


def _without_tensors(value: Any) -> Any:
    if hasattr(value, "detach"):  # a torch tensor, known without importing torch
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if _is_list(value) and len(value) and not isinstance(value[0], float | int):
        return [_without_tensors(item) for item in value]
    return value
