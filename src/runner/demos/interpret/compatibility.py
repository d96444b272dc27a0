"""Checking fields against an environment, and converting them to that one's layout."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.demos.context import Context
from runner.demos.interpret.fields import Field, parts_of
from runner.demos.interpret.names import OBSERVED
from runner.envs.spaces import Space, categories
from runner.envs.task import Task
from runner.errors import InputError

_OTHER_ENV = "Set env to the environment that was recorded, with the same kwargs and wrappers"


class MisfitError(InputError):
    """The file is sound, but is not this environment's."""


def part_of(space: Space, field: str) -> Space | None:
    """The space of `observations` or of `observations/KEY`, if it has one."""
    return space.spaces.get(field.partition("/")[2]) if isinstance(space, spaces.Dict) else space


def conformed(values: np.ndarray, space: Space, flat: bool = False) -> np.ndarray | None:
    """Shape (N, *space.shape), if only axes of size 1, channel order or one-hot coding differ.

    The rows of a table may also be `flat`.
    """
    shape, found = space.shape or (), values.shape[1:]
    alike = [n for n in found if n != 1] == [n for n in shape if n != 1]
    if alike or (flat and found == (np.prod(shape),)):
        return values.reshape(len(values), *shape)
    if len(shape) == 3 and isinstance(space, spaces.Box):
        if found == (shape[2], *shape[:2]) and shape[2] <= min(shape[:2]):
            return values.transpose(0, 2, 3, 1)
        if found == (*shape[1:], shape[0]) and shape[0] <= min(shape[1:]):
            return values.transpose(0, 3, 1, 2)
    if (sizes := categories(space)) and found[-1:] == (sum(sizes),) == (np.prod(found),):
        parts = np.split(values.reshape(len(values), -1), np.cumsum(sizes)[:-1], axis=1)
        if all(((p == 1).sum(axis=1) == 1).all() and p.astype(bool).sum() == len(p) for p in parts):
            chosen = np.stack([part.argmax(axis=1) for part in parts], axis=1)
            return chosen.reshape(len(values), *shape) + getattr(space, "start", 0)
    return None


def fitted(
    fields: dict[str, Field], table: bool, task: Task, need_actions: bool, context: Context
) -> dict[str, Field]:
    """The fields in the shapes and types of `task`. Actions stay only if they are needed or fit."""
    space, what, result = task.observation_space, f"the observations of {task.name}", {}
    for name, parts in ((name, parts_of(fields, name)) for name in OBSERVED):
        own = space.spaces if isinstance(space, spaces.Dict) else {next(iter(parts), ""): space}
        if parts and (own.keys() - parts.keys() or (len(parts) > 1 and space.shape is not None)):
            held = {key or name: field.values.shape[1:] for key, field in parts.items()}
            keys = [f"{name}/{key}:NAME" for key in own if key not in parts]
            keys = keys or [f"{name}:[{','.join(n for f in parts.values() for n in f.names)}]"]
            raise MisfitError(
                f"{next(iter(fields.values())).where}: the {name} are {held}, but {what} are "
                f"{space}. {_OTHER_ENV}, or name the parts: 'demos.keys={{{','.join(keys)}}}'."
            )
        for key, part in own.items() if parts else ():
            target = name if part is space else f"{name}/{key}"
            result[target] = _fit(parts[key], part, what, table, context)
    if actions := fields.get("actions"):
        what = f"the actions of {task.name}"
        try:
            result["actions"] = _fit(actions, task.action_space, what, table, context)
        except MisfitError:
            if need_actions:
                raise
            context.warn(f"its actions are not those of {task.name}, and are not used.")
    return result | {name: field for name, field in fields.items() if name == "rewards"}


def _fit(field: Field, space: Space, what: str, table: bool, context: Context) -> Field:
    low, high = limits(space, what)
    found, values = field.values.shape[1:], conformed(field.values, space, table)
    if values is None:
        remedy = "Save whole choices, or one-hot rows" if categories(space) else _OTHER_ENV
        raise MisfitError(
            f"{field.where}: each row of {field.name} has shape {found}, but {what} have shape "
            f"{space.shape}. {remedy}."
        )
    if values.size < field.values.size:
        context.guess(f"{field.name} is one-hot", "each row has a single 1 among the choices")
    if values.shape != field.values.shape or not values.flags.c_contiguous:
        field = replace(field, values=np.ascontiguousarray(values))

    dtype = np.dtype(np.int64 if categories(space) else space.dtype)
    if dtype.kind == "f":
        dtype = np.dtype(np.float32)
    else:
        least, greatest = field.extremes
        fractions = values.dtype.kind == "f" and (values != np.rint(values)).any()
        if fractions or (least < low).any() or (greatest > high).any():
            wrong = (values < low) | (values > high) | (values != np.rint(values))
            scaled = dtype == np.uint8 and fractions and greatest.max() <= 1
            remedy = "Multiply images by 255 and round them" if scaled else _OTHER_ENV
            raise MisfitError(
                f"{field.first(wrong)}, but {what} are whole numbers from {np.min(low)} to "
                f"{high if np.ptp(high) else np.max(high)}. {remedy}."
            )
    return field if values.dtype == dtype else replace(field, values=field.values.astype(dtype))


def limits(space: Space, what: str = "these values") -> tuple[Any, Any]:
    """The values that can be represented at all. A Box's own bounds only give a warning."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start, space.start + np.reshape(categories(space), space.shape or ()) - 1
    if isinstance(space, spaces.MultiBinary) or space.dtype == bool:
        return 0, 1
    if not isinstance(space, spaces.Box):
        raise MisfitError(
            f"{what} are a {type(space).__name__}. Wrap them as a Box or a flat Dict."
        )
    kind = space.low.dtype
    return (-np.inf, np.inf) if kind.kind == "f" else (np.iinfo(kind).min, np.iinfo(kind).max)
