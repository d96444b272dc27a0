"""Finding the blocks in nested dicts and lists, as files and callers have them."""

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
        yield from _groups(_flatten(data), where, names, listed)
    elif not any(_shape(data)[:1]):
        raise InputError(f"{where} holds no arrays. Record at least one episode.")
    elif _is_list(data) and all(is_step(item, names) for item in data[:100]):
        steps = (step if hasattr(step, "keys") else dict(enumerate(step)) for step in data)
        yield from _groups(_flatten(_transpose(steps)), where, names, listed)
    elif _is_list(data) and (_is_ragged(data) or _is_episode(data[0], names)):
        for number, item in enumerate(data):
            yield from find_blocks(item, f"{where}, episode {number}", names, listed=True)
    else:
        yield _block({"array": data}, where, listed)


def _groups(leaves: dict[str, Any], where: str, names: Names, listed: bool) -> Iterator[Block]:
    """The arrays themselves, or else the groups under them that hold observations."""

    def observed(route: list[str]) -> bool:
        return any(names.field("/".join(route[i:])) == "observations" for i in range(1, len(route)))

    own = [name for name in leaves if names.field(name) == "observations"]
    if "actions" in map(names.field, leaves):  # a Dict's parts may be in any group beside them
        own += [name for name in leaves if name.rpartition("/")[2] in names.space_keys]
    if own and (names.space_keys or not all(map(_EPISODE_PART.fullmatch, own))):
        yield from _episodes(leaves, where, names, listed)
        return
    routes = {name: name.split("/") for name in leaves}
    if not any(map(observed, routes.values())):
        # `obs_0` and `obs_1` are the columns of a table, or else episodes.
        axes = [len(_shape(v)) for n, v in leaves.items() if names.field(n, True) == "observations"]
        if axes == [1] or (set(axes) == {1} and not names.row_shapes & {(), (1,)}):
            yield _block(leaves, where, listed, table=True)
            return
        routes |= {name: [*names.split(name)] for name in leaves if names.split(name)[1]}
        if len(labels := {route[0] for route in routes.values() if observed(route)}) == 1:
            leaves = {r[1] if r[0] in labels else name: leaves[name] for name, r in routes.items()}
            yield from _episodes(leaves, where, names, listed)
            return
    children: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, (child, *rest) in routes.items():
        children[child]["/".join(rest)] = leaves[name]
    wanted = sorted({route[0] for route in routes.values() if observed(route)}, key=natural_order)
    stems = {re.sub(r"\d+", "", child) for child in wanted or leaves}
    if wanted and len(stems) > 1:
        raise InputError(
            f"{where} is ambiguous: {listing(wanted)} each hold observations, and are not "
            "numbered like episodes. Save the one that you want in a file of its own."
        )
    for child in wanted:
        episode = listed or child not in stems
        yield from _groups(children[child], f"{where}, {child}", names, episode)
    if not wanted and len(stems) == 1 and "" not in stems:  # such as NumPy's arr_0, arr_1, ...
        items = [leaves[name] for name in sorted(leaves, key=natural_order)]
        yield from find_blocks(items if len(items) > 1 else items[0], where, names, listed)
    elif not wanted:
        yield from _episodes(leaves, where, names, listed)


def _episodes(leaves: dict[str, Any], where: str, names: Names, listed: bool) -> Iterator[Block]:
    """One block, unless the fields are lists of episodes that differ in length."""
    known = {name: leaf for name, leaf in leaves.items() if names.field(name)} or leaves
    timed = ("observations", "actions", "rewards", None)
    per_step = [leaf for name, leaf in known.items() if names.field(name) in timed]
    if not per_step or not all(map(_is_ragged, per_step)):
        yield _block(leaves, where, listed)
        return
    count = len(per_step[0])
    odd = [name for name, leaf in known.items() if _shape(leaf)[:1] != (count,)]
    for name in (name for name in odd if names.field(name) != "successes"):
        raise InputError(f"{where}: '{name}' must have an item for each of the {count} episodes.")
    known = {n: v.read() if isinstance(v, Stored) else v for n, v in known.items() if n not in odd}
    for n in range(count):
        yield _block({name: leaf[n] for name, leaf in known.items()}, f"{where}, episode {n}", True)


def _block(leaves: dict[str, Any], where: str, listed: bool, table: bool = False) -> Block:
    def stored(name: str, leaf: Any) -> Stored:
        dtype = leaf.dtype if isinstance(leaf, np.ndarray | Stored) else np.dtype(np.float32)
        return Stored(_shape(leaf), dtype, partial(_array, leaf, f"{where}: '{name}'"))

    return Block(where, {name: stored(name, leaf) for name, leaf in leaves.items()}, table, listed)


def _flatten(data: Any, prefix: str = "") -> dict[str, Any]:
    """A dict's arrays by their paths, or a tuple's by their positions."""
    leaves: dict[str, Any] = {}
    for key, value in data.items() if isinstance(data, Mapping) else enumerate(data):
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


def _is_tuple(value: Any, names: Names) -> bool:
    """Whether a list's few items are different fields, rather than rows or episodes."""
    if not _is_list(value) or not 1 < len(value) <= 12 or _is_tuple(value[0], names):
        return False
    if len(dicts := set(map(_holds_dicts, value))) > 1 or True in dicts:
        return len(dicts) > 1
    shapes = list(map(_shape, value))
    if len({(len(shape), shape[1:]) for shape in shapes}) > 1:
        return True
    if len(set(shapes)) > 1:  # vectors of different sizes, or else episodes of different lengths
        return len(shapes[0]) == 1 and () not in names.row_shapes
    return isinstance(value, tuple) and len(shapes[0]) > 0 and not _is_list(value[0])


def is_step(item: Any, names: Names) -> bool:
    """Whether a dict or tuple holds a single transition, and not an episode."""
    if not (isinstance(item, Mapping) or _is_tuple(item, names)):
        return False
    leaves = _flatten(item)
    shapes = {names.field(name): _shape(leaf) for name, leaf in leaves.items()}
    observed = shapes.get("observations", max(map(_shape, leaves.values()), key=len, default=()))
    if "rewards" in shapes:
        # A vector environment of one gives rewards of shape (1,), as does an episode of one step.
        return not shapes["rewards"] or shapes["rewards"][:1] == observed[:1] == (1,)
    if "observations" not in shapes and observed[:1] == (1,):
        observed = observed[1:]
    rows = names.row_shapes or {observed[:1]}
    return observed in {(), *rows} or shapes.get("actions") == ()


def _is_episode(item: Any, names: Names) -> bool:
    """Whether an item that is no step holds many, rather than being one row of an array."""
    rows = len(_shape(item)) > 1 and _shape(item) not in names.row_shapes
    return rows or _holds_dicts(item) or _is_tuple(item, names)


def _is_list(value: Any) -> bool:
    objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    return objects or isinstance(value, list | tuple)


def _holds_dicts(value: Any) -> bool:
    return _holds_dicts(value[0]) if _is_list(value) and len(value) else isinstance(value, Mapping)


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
            f"{what} has shape {shapes[row]} at row {row} and {shapes[0]} at row 0. Give every row "
            "the same shape; mind that reset() returns (observation, info)."
        ) from None


def _plain(value: Any) -> Any:
    """Without tensors, and with NaN for a row that is missing."""
    if hasattr(value, "detach"):  # a torch tensor, known without importing torch
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    if _is_list(value) and len(value) and not isinstance(value[0], float | int):
        return [np.full(_shape(value[0]), np.nan) if v is None else _plain(v) for v in value]
    return value.read() if isinstance(value, Stored) else value
