"""Finding the blocks in nested dicts and lists, as files and callers have them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from runner.demos.blocks import Block, Stored, listing, natural_order
from runner.demos.interpret.names import Names
from runner.errors import InputError

_EPISODE_PART = re.compile(r"[^/]+/(ep|episode|traj|trajectory|demo)?[_-]?\d+")


def find_blocks(data: Any, where: str, names: Names, listed: bool = False) -> Iterator[Block]:
    """`data` is a dict or tuple of arrays, a list or dict of episodes or steps, or one array."""
    if isinstance(data, Block):
        yield data
    elif isinstance(data, Mapping) or _is_tuple(data, names):
        yield from _groups(_flatten(_as_dict(data)), where, names, listed)
    elif not (shape := _shape(data)) or shape[0] == 0:
        raise InputError(f"{where} holds no arrays. Record at least one episode.")
    elif not _is_list(data):
        yield _block({"array": data}, where, listed)
    elif all(is_step(item, names) for item in data[:100]):
        yield from _groups(_flatten(_transpose(map(_as_dict, data))), where, names, listed)
    elif _holds_dicts(data) or _is_tuple(data[0], names) or _holds_episodes(data, names):
        for number, item in enumerate(data):
            yield from find_blocks(item, f"{where}, episode {number}", names, listed=True)
    else:
        yield _block({"array": data}, where, listed)


def _groups(leaves: dict[str, Any], where: str, names: Names, listed: bool) -> Iterator[Block]:
    """The arrays themselves, or else the groups under them that hold observations."""

    def observed(name: str, table: bool = False) -> bool:
        return names.field(name, table) == "observations"

    own = [name for name in leaves if observed(name)]
    if own and (names.space_keys or not all(map(_EPISODE_PART.fullmatch, own))):
        yield from _episodes(leaves, where, names, listed)
        return
    routes = {name: name.split("/") for name in leaves}
    if not any(observed("/".join(r[i:])) for r in routes.values() for i in range(1, len(r))):
        if _are_columns(leaves, names):
            yield _block(leaves, where, listed, table=True)
            return
        labelled = {name: split for name in leaves if (split := names.split(name))[1]}
        labels = {label for label, field in labelled.values() if observed(field)}
        if len(labels) == 1:
            renamed = {name: field for name, (label, field) in labelled.items() if label in labels}
            leaves = {renamed.get(name, name): leaf for name, leaf in leaves.items()}
            yield from _episodes(leaves, where, names, listed)
            return
        routes |= {name: list(split) for name, split in labelled.items()}
    children: dict[str, dict[str, Any]] = defaultdict(dict)
    wanted = set()
    for name, (child, *rest) in routes.items():
        children[child]["/".join(rest)] = leaves[name]
        if child not in wanted and any(observed("/".join(rest[i:])) for i in range(len(rest))):
            wanted.add(child)
    ordered = sorted(wanted or children, key=natural_order)
    numbered = len({re.sub(r"\d+", "", child) for child in ordered}) == 1
    if wanted and not numbered:
        raise InputError(
            f"{where} is ambiguous: {listing(ordered)} each hold observations, and are not "
            "numbered like episodes. Save the one that you want in a file of its own."
        )
    if wanted:
        for child in ordered:
            episode = listed or bool(re.search(r"\d", child))
            yield from _groups(children[child], f"{where}, {child}", names, episode)
    elif numbered and list(leaves) == list(children) and not ordered[0].isdigit():
        items = [leaves[name] for name in ordered]  # such as NumPy's arr_0, arr_1, ...
        yield from find_blocks(items if len(items) > 1 else items[0], where, names, listed)
    else:
        yield from _episodes(leaves, where, names, listed)


def _are_columns(leaves: dict[str, Any], names: Names) -> bool:
    """Whether `obs_0`, `obs_1`, ... are the columns of a table, and not numbered episodes."""
    fields = [names.field(name, table=True) for name in leaves]
    shapes = [
        _shape(v) for v, f in zip(leaves.values(), fields, strict=True) if f == "observations"
    ]
    scalar = names.task is not None and names.task.observation_space.shape in ((), (1,))
    return bool(shapes) and all(len(s) == 1 for s in shapes) and not (scalar and len(shapes) > 1)


def _episodes(leaves: dict[str, Any], where: str, names: Names, listed: bool) -> Iterator[Block]:
    """One block, unless the fields are lists of episodes that differ in length."""
    known = {name: leaf for name, leaf in leaves.items() if names.field(name)} or leaves
    timed = ("observations", "actions", "rewards", None)
    per_step = [leaf for name, leaf in known.items() if names.field(name) in timed]
    if not per_step or not all(map(_is_ragged, per_step)):
        yield _block(leaves, where, listed)
        return
    count = len(per_step[0])
    lists = {n: np.atleast_1d(v.read()) if isinstance(v, Stored) else v for n, v in known.items()}
    for name, leaf in lists.items():
        if _shape(leaf)[:1] != (count,):
            raise InputError(
                f"{where}: '{name}' has {(*_shape(leaf), 1)[0]} items, but there are {count} "
                "episodes. Save one item an episode in every field."
            )
    for number in range(count):
        episode = {name: leaf[number] for name, leaf in lists.items()}
        yield _block(episode, f"{where}, episode {number}", listed=True)


def _block(leaves: dict[str, Any], where: str, listed: bool, table: bool = False) -> Block:
    entries = {}
    for name, leaf in leaves.items():
        dtype = leaf.dtype if isinstance(leaf, np.ndarray) else np.dtype(np.float32)
        stored = Stored(_shape(leaf), dtype, partial(_array, leaf, f"{where}: '{name}'"))
        entries[name] = leaf if isinstance(leaf, Stored) else stored
    return Block(where, entries, table, listed)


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


def _as_dict(item: Any) -> Mapping[Any, Any]:
    return item if isinstance(item, Mapping) else dict(enumerate(item))


def _row_shapes(names: Names) -> set[tuple[int, ...]]:
    """The shapes of one observation, or of its parts."""
    space = names.task and names.task.observation_space
    return {part.shape for part in getattr(space, "spaces", {"": space}).values() if part}


def _is_tuple(value: Any, names: Names) -> bool:
    """Whether a list's few items are different fields, rather than rows or episodes."""
    if not _is_list(value) or not 1 < len(value) <= 12:
        return False
    shapes = list(map(_shape, value))
    dicts = {isinstance(item, Mapping) for item in value}
    if (_holds_dicts(value) and (dicts == {True} or _is_list(value[0]))) or _is_tuple(
        value[0], names
    ):
        return False
    if len(dicts) > 1 or len({(len(shape), shape[1:]) for shape in shapes}) > 1:
        return True
    if len(set(shapes)) > 1:  # vectors of different sizes, or else episodes of different lengths
        return len(shapes[0]) == 1 and () not in _row_shapes(names)
    return isinstance(value, tuple) and len(shapes[0]) > 0 and not _is_list(value[0])


def is_step(item: Any, names: Names) -> bool:
    """Whether a dict or tuple holds a single transition, and not an episode."""
    if not (isinstance(item, Mapping) or _is_tuple(item, names)):
        return False
    leaves = _flatten(_as_dict(item))
    shapes = {names.field(name): _shape(leaf) for name, leaf in leaves.items()}
    observed = shapes.get("observations", max(map(_shape, leaves.values()), key=len, default=()))
    if "rewards" in shapes:
        # A vector environment of one gives rewards of shape (1,), as does an episode of one step.
        return not shapes["rewards"] or shapes["rewards"][:1] == observed[:1] == (1,)
    if names.task is None:
        return math.prod(observed) == (*observed, 1)[0]
    rows = {(), *_row_shapes(names)}
    if "observations" not in shapes:
        rows |= {(1, *row) for row in rows}
    return observed in rows or shapes.get("actions") == ()


def _holds_episodes(data: Any, names: Names) -> bool:
    """Whether a list's items are lists of steps, or arrays of many rows."""
    first = data[0]
    if _is_list(first) and len(first) and is_step(first[0], names):
        return True
    return _is_ragged(data) or (len(_shape(first)) > 1 and _shape(first) not in _row_shapes(names))


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.ndim > 0
    return isinstance(value, list | tuple)


def _holds_dicts(value: Any) -> bool:
    while _is_list(value) and len(value):
        value = value[0]
    return isinstance(value, Mapping)


def _is_ragged(value: Any) -> bool:
    lengths = {_shape(item)[:1] for item in value} if _shape(value)[1:] and _is_list(value) else ()
    return len(lengths) > 1 and () not in lengths


def _shape(value: Any) -> tuple[int, ...]:
    """The shape, going by the first item of each list."""
    if _is_list(value):
        return (len(value), *(_shape(value[0]) if len(value) else ()))
    return tuple(getattr(value, "shape", ()))


def _array(value: Any, what: str) -> np.ndarray:
    value = _plain(value)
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


def _plain(value: Any) -> Any:
    """Without tensors, and with NaN for a last row that is missing."""
    if hasattr(value, "detach"):  # a torch tensor, known without importing torch
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if _is_list(value) and len(value) and not isinstance(value[0], float | int):
        return [np.full(_shape(value[0]), np.nan) if v is None else _plain(v) for v in value]
    return value.read() if isinstance(value, Stored) else value
