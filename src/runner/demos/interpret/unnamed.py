"""Which field is which where a file only numbers them: the one reading that fits, if any."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from gymnasium import spaces

from runner.demos.blocks import Block, listing, reading
from runner.demos.interpret.compatibility import conformed, limits
from runner.envs.task import Task
from runner.errors import InputError

_ROWS = 20_000  # enough to judge by
_FIELDS = ("observations", "actions", "rewards", "next_observations", "dones", "timeouts", "masks")

Reading = dict[str, tuple[str, np.ndarray]]  # each field's position, and its values


def deduce_keys(block: Block, task: Task | None) -> dict[str, str]:
    """The `demos.keys` of a block in which no name tells the observations."""
    heads = list(dict.fromkeys(name.partition("/")[0] for name in block.entries))
    if len(heads) != 1 and not (heads and all(head.isdigit() for head in heads)):
        example = "[COLUMN,COLUMN,...]" if block.table else "NAME"
        raise InputError(
            f"{block.where} has no observations under a name that is known: it holds "
            f"{listing(block.entries)}. Say which they are with demos.keys.observations={example}."
        )
    with reading(block.where):
        found = list(_readings(block, heads, task)) if task else []
    found = ([each for each in found if "actions" in each] or found)[:4]
    keys = [{field: position for field, (position, _) in each.items()} for each in found]
    if len(keys) == 1:
        return keys[0]
    settings = ["'demos.keys={" + ",".join(map(":".join, each.items())) + "}'" for each in keys]
    shapes = listing([f"{name} {stored.shape}" for name, stored in block.entries.items()])
    cause = f"{len(keys) or 'no'} readings fit {task.name}" if task else "env is not set"
    example = "'demos.keys={observations:0,actions:1}', or ranges of columns such as 0:3"
    raise InputError(
        f"{block.where} is ambiguous: it has no names for its fields, only {shapes}, and {cause}. "
        f"Give their positions, with {' or '.join(settings) or example}."
    )


def _readings(block: Block, heads: list[str], task: Task) -> Iterator[Reading]:
    parts, space = {}, task.observation_space
    for head in heads:  # a dict is the observation, judged by its first part, or else an info
        name = (
            head if head in block.entries else f"{head}/{next(iter(getattr(space, 'spaces', '-')))}"
        )
        if name in block.entries and (values := block.entries[name].read()).dtype.kind in "biuf":
            parts[head] = np.atleast_1d(values)[:_ROWS]
    space = next(iter(space.spaces.values())) if isinstance(space, spaces.Dict) else space
    rows = [v for v in parts.values() if conformed(v, space) is not None or v.ndim < 2]
    if not rows and len(heads) > 1:  # a stack of episodes
        parts = {head: values.reshape(-1, *values.shape[2:]) for head, values in parts.items()}

    def extend(reading: Reading, at: int, joined: np.ndarray | None) -> Iterator[Reading]:
        if at == (len(parts) if joined is None else joined.shape[1]):
            yield from [reading] if _agrees(reading, task.max_episode_steps) else []
            return
        for field in (field for field in _FIELDS if field not in reading):
            own = task.action_space if field == "actions" else space if "obs" in field else None
            if joined is None:
                step, (position, values) = 1, list(parts.items())[at]
            else:
                step = int(np.prod(own.shape or ())) if own is not None else 1
                position, values = f"{at}:{at + step}", joined[:, at : at + step]
            if values.size and _could_be(field, values, own, joined is not None):
                yield from extend(reading | {field: (position, values)}, at + step, joined)

    if len(heads) == len(parts) == 1 and (whole := parts[heads[0]]).ndim in (2, 3):
        yield from (found := list(extend({}, 0, whole.reshape(-1, whole.shape[-1]))))
        if found:
            return
    if len(heads) == len(parts) == 1 and not rows:
        parts[heads[0]] = parts[heads[0]][0]
    yield from extend({}, 0, None)


def _could_be(field: str, values: np.ndarray, space: spaces.Space | None, flat: bool) -> bool:
    if space is not None:
        rows = conformed(values, space, flat)
        if rows is None or (values.dtype == bool and not isinstance(space, spaces.MultiBinary)):
            return False
        low, high = (space.low, space.high) if isinstance(space, spaces.Box) else limits(space)
        whole = np.dtype(space.dtype).kind == "f" or (rows % 1 == 0).all()
        varies = len(rows) < 10 or (rows != rows[0]).any()
        return bool(whole and varies and not ((rows < low - 1e-4) | (rows > high + 1e-4)).any())
    if values.size != len(values):
        return False
    if field == "rewards":  # not a flag, nor a counter of steps, episodes or seconds
        rises = np.diff(values.ravel().astype(float))
        counts = (rises == 1).mean() > 0.8 or ((rises >= 0).all() and (rises > 0).sum() > 1)
        return values.dtype != bool and not (len(rises) > 5 and counts)
    ends = values != 1 if field == "masks" else values == 1
    return bool(np.isin(values, (0, 1)).all() and ends.mean() <= 0.3)


def _agrees(reading: Reading, limit: int | None) -> bool:
    """Whether the fields of a reading bear one another out."""
    values = {field: each.reshape(len(each), -1) for field, (_, each) in reading.items()}
    if (now := values.get("observations")) is None or {"masks", "dones"} <= values.keys():
        return False
    ends = values.get("dones", 1 - values["masks"] if "masks" in values else None)
    if ends is not None and not ends.any() and "masks" in values:
        return False
    if (timeouts := values.get("timeouts")) is not None:  # set at the step limit, and only there
        if ends is None or len(ends) != len(timeouts):
            return False
        ends = np.logical_or(ends, timeouts)
        at_limit = np.diff(np.flatnonzero(ends), prepend=-1) == limit
        if (at_limit != timeouts[ends]).any():
            return False
    if (then := values.get("next_observations")) is None:
        return True
    if then.shape != now.shape or (ends is not None and len(ends) != len(now)):
        return False
    jumps = (then[:-1] != now[1:]).any(axis=1)
    marked = ends is None or not jumps.any() or ends[:-1][jumps].any() or limit in range(len(now))
    return bool(jumps.sum() <= len(jumps) / 2 and marked)
