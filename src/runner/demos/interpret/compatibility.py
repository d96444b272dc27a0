"""Checking fields against an environment, and converting them to that one's layout."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.demos.blocks import listing
from runner.demos.context import Context
from runner.demos.interpret.fields import Field, parts_of
from runner.envs.spaces import Space, categories
from runner.envs.task import Task
from runner.errors import InputError

_OTHER_ENV = "Set env to the environment that was recorded, with the same kwargs and wrappers"


class MisfitError(InputError):
    """The file is sound, but is not this environment's."""


def part_of(space: Space, field: str) -> Space | None:
    """The space of `observations` or of `observations/KEY`, if it has one."""
    return space.spaces.get(field.partition("/")[2]) if isinstance(space, spaces.Dict) else space


def dtype_of(space: Space) -> np.dtype:
    dtype = np.dtype(np.int64 if categories(space) else space.dtype)
    return np.dtype(np.float32) if dtype.kind == "f" else dtype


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


def fit_observations(
    fields: dict[str, Field], field: str, task: Task, table: bool, context: Context
) -> dict[str, Field]:
    space, parts = task.observation_space, parts_of(fields, field)
    first, what = next(iter(parts.values())), f"the observations of {task.name}"
    if not isinstance(space, spaces.Dict):
        if len(parts) > 1:
            raise MisfitError(
                f"{first.where}: the {field} are a dict of {listing(parts)}, but {what} "
                f"have shape {space.shape}. {_OTHER_ENV}, or list the arrays to join with "
                f"demos.keys.{field}=[NAME,...]."
            )
        return {field: fit(first, space, what, table, context)}
    if missing := [key for key in space.spaces if key not in parts]:
        held = f"shape {first.values.shape[1:]}" if "" in parts else listing(parts)
        raise MisfitError(
            f"{first.where}: the {field} have {held}, but {what} are a dict of "
            f"{listing(space.spaces)}. {_OTHER_ENV}, or save '{field}/{missing[0]}'."
        )
    return {
        f"{field}/{key}": fit(parts[key], part, f"the '{key}' {what[4:]}", table, context)
        for key, part in space.spaces.items()
    }


def fit(field: Field, space: Space, what: str, table: bool, context: Context) -> Field:
    low, high = limits(space, what)
    found, values = field.values.shape[1:], conformed(field.values, space, table)
    if values is None:
        one_hot = found == (sum(categories(space)),)
        remedy = "Nor are they one-hot: save the choices that were made" if one_hot else _OTHER_ENV
        raise MisfitError(
            f"{field.where}: each row of {field.name} has shape {found}, but {what} have shape "
            f"{space.shape}. {remedy}."
        )
    if values.size < field.values.size:
        context.decide(f"{field.name} is one-hot", "each row has a single 1 among the choices")
    if values.shape != field.values.shape or not values.flags.c_contiguous:
        field = replace(field, values=np.ascontiguousarray(values))

    dtype = dtype_of(space)
    if dtype.kind != "f":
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
    if isinstance(space, spaces.Box):
        if space.low.dtype.kind == "f":
            return -np.inf, np.inf
        return np.iinfo(space.low.dtype).min, np.iinfo(space.low.dtype).max
    raise MisfitError(
        f"Demonstrations cannot hold {what}, which are a {type(space).__name__}. Wrap the "
        "environment to give a Box, Discrete, MultiDiscrete or MultiBinary space, or a flat Dict."
    )
