"""What each array is: by `demos.keys`, by its name, or else by the one reading that fits."""

from collections.abc import Iterator
from math import prod

import numpy as np
from gymnasium import spaces

from runner.demos.blocks import Block, listing, reading
from runner.demos.context import Context
from runner.demos.interpret.compatibility import conformed, limits
from runner.demos.interpret.names import SYNONYMS, Matched, Names
from runner.envs.task import Task
from runner.errors import InputError

_FIELDS = (*list(SYNONYMS)[:6], "masks")  # observations to timeouts

Reading = dict[str, tuple[str, np.ndarray]]  # each field's position, and its values


def identify(block: Block, context: Context) -> Matched:
    config, names, deduced = context.config, context.names, dict[str, str]()
    matched = names.match(block)
    if not any(name.startswith("observations") for name in matched):
        if (layout := tuple(block.entries)) not in context.deduced:  # episodes share one reading
            context.deduced[layout] = _deduce(block, context.task)
        deduced = context.deduced[layout]
        names = Names({**deduced, **config.keys}, context.task, config.repair)
        matched = names.match(block)
    sizes = {name: prod(each.shape) for name in matched for each in matched[name].values()}
    if sizes.get("masks", 0) > min(sizes.get(name, np.inf) for name in ("rewards", "actions")):
        del matched["masks"]  # they say which actions are allowed
    if not config.only_successful:
        matched.pop("successes", None)
    for name, (first, *rest) in matched.items():
        why = "demos.keys says so" if name in names.given else "of its name"
        why = "no other reading fits the spaces and the values" if name in deduced else why
        context.decide(f"{' to '.join(map(repr, [first, *rest[-1:]]))} is read as {name}", why)
    return matched


def _deduce(block: Block, task: Task | None) -> dict[str, str]:
    heads = list(dict.fromkeys(name.partition("/")[0] for name in block.entries))
    if len(heads) != 1 and not (heads and all(head.isdigit() for head in heads)):
        raise InputError(
            f"{block.where} has no observations under a known name: it holds "
            f"{listing(block.entries)}. Set demos.keys.observations to a NAME or a [LIST,...]."
        )
    with reading(block.where):
        found = list(_readings(block, heads, task)) if task else []
    found = [each for each in found if "actions" in each] or found
    keys = [{field: position for field, (position, _) in each.items()} for each in found]
    if len(keys) == 1:
        return keys[0]
    settings = [",".join(map(":".join, each.items())) for each in keys[:4]]
    shapes = listing([f"{name} {stored.shape}" for name, stored in block.entries.items()])
    cause = f"{len(keys) or 'no'} readings fit {task.name}" if task else "env is not set"
    raise InputError(
        f"{block.where} is ambiguous: it has no names for its fields, only {shapes}, and {cause}. "
        "Give their positions or ranges of columns, as in "
        + " or ".join(f"'demos.keys={{{s}}}'" for s in settings or ["observations:0:3,actions:3"])
    )


def _readings(block: Block, heads: list[str], task: Task) -> Iterator[Reading]:
    # A dict is an info, or else the observation, which is judged by its first part.
    key, space = next(
        iter(getattr(task.observation_space, "spaces", {"": task.observation_space}).items())
    )
    stored = {h: block.entries.get(h) or block.entries.get(f"{h}/{key}") for h in heads}
    parts = {head: np.atleast_1d(each.read()) for head, each in stored.items() if each}
    parts = {head: values[:20_000] for head, values in parts.items() if values.dtype.kind in "biuf"}
    if (
        all(v.ndim > 1 and conformed(v, space) is None for v in parts.values())
        and max(v.ndim for v in parts.values()) > 2
    ):
        parts = {head: v.reshape(-1, *v.shape[2:]) for head, v in parts.items()}  # a stack
    joined = (
        parts[heads[0]] if len(heads) == len(parts) == 1 and parts[heads[0]].ndim == 2 else None
    )

    def extend(reading: Reading, at: int) -> Iterator[Reading]:
        if at == (len(parts) if joined is None else joined.shape[1]):
            yield from [reading] if _agrees(reading, task.max_episode_steps) else []
            return
        for field in (field for field in _FIELDS if field not in reading):
            own = task.action_space if field == "actions" else space if "obs" in field else None
            step = 1 if joined is None or own is None else prod(own.shape or ())
            position, values = (
                list(parts.items())[at]
                if joined is None
                else (f"{at}:{at + step}", joined[:, at : at + step])
            )
            if _could_be(field, values, own, joined is not None):
                yield from extend(reading | {field: (position, values)}, at + step)

    return extend({}, 0)


def _could_be(field: str, values: np.ndarray, space: spaces.Space | None, flat: bool) -> bool:
    rises = (
        np.diff(values.ravel().astype(float)) if values.size == len(values) > 10 else np.zeros(1)
    )
    counter = (rises == 1).mean() > 0.8 or (rises.any() and (rises >= 0).all())  # of steps, say
    flag = values.size == len(values) and np.isin(values, (0, 1)).all()
    if space is not None:
        rows = conformed(values, space, flat)
        if rows is None or counter or (flag and (values.dtype == bool or space.dtype == "f4")):
            return False
        low, high = (space.low, space.high) if isinstance(space, spaces.Box) else limits(space)
        whole = np.dtype(space.dtype).kind == "f" or (rows % 1 == 0).all()
        varies = len(rows) < 10 or (rows != rows[0]).any()
        return bool(whole and varies and not ((rows < low - 1e-4) | (rows > high + 1e-4)).any())
    if field == "rewards" or values.size != len(values):
        return values.size == len(values) and values.dtype != bool and not counter
    ends = (values == (field != "masks")).ravel()
    rare = ends.mean() <= 0.3 and not ends[0] and (ends.any() or field != "masks")
    return bool(np.isin(values, (0, 1)).all() and rare)


def _agrees(reading: Reading, limit: int | None) -> bool:
    """Whether the fields of a reading bear one another out."""
    values = {field: each.reshape(len(each), -1) for field, (_, each) in reading.items()}
    now, then = values.pop("observations", None), values.get("next_observations")
    flags = {n: values[n][:, 0] == (n != "masks") for n in _FIELDS[4:] if n in values}
    if (
        now is None
        or len({*map(len, values.values())}) > 1
        or len(flags) > 1 + ("timeouts" in flags)
    ):
        return False
    ends = np.any([*flags.values()], axis=0) if flags else np.zeros(len(now), bool)
    if "timeouts" in flags:  # beside another flag, at the step limit, and only there
        at_limit = np.diff(np.flatnonzero(ends), prepend=-1) == limit
        if len(flags) == 1 or (at_limit != flags["timeouts"][ends]).any():
            return False
    if then is None or then.shape != now.shape:
        return then is None
    jumps = (then[:-1] != now[1:]).any(axis=1)
    return bool(jumps.sum() <= len(jumps) / 2 and (not jumps.any() or jumps[ends[:-1]].all()))
