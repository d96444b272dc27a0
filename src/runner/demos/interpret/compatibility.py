"""Checking a recording against an environment, and converting it to that one's layout."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from runner.demos.blocks import listing
from runner.demos.interpret.fields import Field, parts_of
from runner.demos.names import OBSERVED
from runner.envs.task import Task
from runner.errors import InputError

if TYPE_CHECKING:
    from runner.demos.interpret.recording import Recording

_OTHER_ENV = "Set env to the environment that was recorded, with the same kwargs and wrappers"


class MisfitError(InputError):
    """The file is sound, but is not this environment's."""


def fit(recording: "Recording", task: Task, need_actions: bool) -> "Recording":
    """The recording with the shapes and types of `task`. Actions are kept only if needed or fit."""
    fields: dict[str, Field] = {}
    for field in OBSERVED:
        if parts := parts_of(recording.fields, field):
            fields |= _fit_observations(field, parts, task, recording.table)
    if rewards := recording.fields.get("rewards"):
        fields["rewards"] = rewards
    if actions := recording.fields.get("actions"):
        try:
            what = f"the actions of {task.name}"
            fields["actions"] = _fit(actions, task.action_space, what, recording.table)
        except MisfitError:
            if need_actions:
                raise
    elif need_actions:
        example = "[COLUMN,...]" if recording.table else "NAME"
        raise MisfitError(
            f"{recording.where} has no actions under a name that is known; besides the known "
            f"fields it holds {listing(recording.unused)}. Say which they are with "
            f"demos.keys.actions={example}, or learn without them with algo.state_only=true."
        )
    return replace(recording, fields=fields)


def part_of(space: spaces.Space[Any], field: str) -> spaces.Space[Any] | None:
    """The space of `observations` or of `observations/KEY`, if it has one."""
    return space.spaces.get(field.partition("/")[2]) if isinstance(space, spaces.Dict) else space


def dtype_of(space: spaces.Space[Any]) -> np.dtype:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.dtype(np.int64)
    dtype = np.dtype(space.dtype)
    return np.dtype(np.float32) if dtype.kind == "f" else dtype


def conformed(values: np.ndarray, space: spaces.Space[Any]) -> np.ndarray | None:
    """A view of shape (N, *space.shape), if only axes of size 1 or the channel order differ."""
    shape, found = space.shape or (), values.shape[1:]
    if [n for n in found if n != 1] == [n for n in shape if n != 1]:
        return values.reshape(len(values), *shape)
    if len(shape) == 3 and isinstance(space, spaces.Box):
        if found == (shape[2], *shape[:2]) and shape[2] <= min(shape[:2]):
            return values.transpose(0, 2, 3, 1)
        if found == (*shape[1:], shape[0]) and shape[0] <= min(shape[1:]):
            return values.transpose(0, 3, 1, 2)
    return None


def _fit_observations(
    field: str, parts: dict[str, Field], task: Task, table: bool
) -> dict[str, Field]:
    space, first = task.observation_space, next(iter(parts.values()))
    what = f"the observations of {task.name}"
    if not isinstance(space, spaces.Dict):
        if len(parts) > 1:
            raise MisfitError(
                f"{first.where}: the {field} are a dict of {listing(parts)}, but {what} "
                f"have shape {space.shape}. {_OTHER_ENV}, or list the arrays to join with "
                f"demos.keys.{field}=[NAME,...]."
            )
        return {field: _fit(first, space, what, table)}
    if missing := [key for key in space.spaces if key not in parts]:
        held = f"shape {first.values.shape[1:]}" if "" in parts else listing(parts)
        raise MisfitError(
            f"{first.where}: the {field} have {held}, but {what} are a dict of "
            f"{listing(space.spaces)}. {_OTHER_ENV}, or save '{field}/{missing[0]}'."
        )
    return {
        f"{field}/{key}": _fit(parts[key], part, f"the '{key}' observations of {task.name}", table)
        for key, part in space.spaces.items()
    }


def _fit(field: Field, space: spaces.Space[Any], what: str, table: bool) -> Field:
    low, high = _limits(space, what)
    shape, found = space.shape or (), field.values.shape[1:]
    values = conformed(field.values, space)
    if values is None and table and found == (np.prod(shape),):  # a table's rows are flat
        values = field.values.reshape(-1, *shape)
    if values is None:
        one_hot = isinstance(space, spaces.Discrete) and found == (space.n,)
        remedy = "If they are one-hot, save their argmax" if one_hot else _OTHER_ENV
        raise MisfitError(
            f"{field.where}: each row of {field.name} has shape {found}, but {what} have shape "
            f"{shape}. {remedy}."
        )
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
    if values.dtype != dtype:
        field = replace(field, values=field.values.astype(dtype))
    return field


def _limits(space: spaces.Space[Any], what: str) -> tuple[Any, Any]:
    """The values that can be represented at all. A Box's own bounds only give a warning."""
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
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
