"""What each array is: by `demos.keys`, by its name, or else by the one reading that fits."""

from collections.abc import Iterator
from itertools import compress
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.demos.blocks import Block, reading
from runner.demos.context import Context
from runner.demos.interpret.compatibility import conformed, limits
from runner.demos.interpret.names import SYNONYMS, Matched, Names
from runner.envs.spaces import Space
from runner.errors import InputError

_FIELDS = (*list(SYNONYMS)[:6], "masks")  # observations to timeouts
_CLEARLY = 0.2  # a lead in the log-likelihood of a step

Reading = dict[str, tuple[str, np.ndarray]]  # each field's position, and its values


def identify(block: Block, context: Context) -> Matched:
    names, deduced = context.names, dict[str, str]()
    matched = names.match(block)
    if not any(name.startswith("observations") for name in matched):
        layout = tuple(block.entries)  # the episodes of a list share one reading
        deduced = context.deduced.get(layout) or _deduce(block, context)
        context.deduced[layout] = deduced
        matched = Names(context.config, context.task, **deduced).match(block)
    sizes = {name: prod(each.shape) for name in matched for each in matched[name].values()}
    if sizes.get("masks", 0) > min(sizes.get(name, np.inf) for name in ("rewards", "actions")):
        del matched["masks"]  # they say which actions are allowed
    for name, (first, *rest) in matched.items():
        what = f"{' to '.join(map(repr, [first, *rest[-1:]]))} is read as {name}"
        if name.partition("/")[0] in deduced:
            context.guess(what, "no other reading fits the environment and the values")
        else:
            context.decide(what, "demos.keys says so" if name in names.given else "of its name")
    return matched


def _deduce(block: Block, context: Context) -> dict[str, str]:
    heads = list(dict.fromkeys(name.partition("/")[0] for name in block.entries))
    numbered, task = heads == ["array"] or (heads and all(map(str.isdigit, heads))), context.task
    possible, found = list[Reading](), list[Reading]()
    if task and numbered:
        # A Dict is judged by its first part, and any other dict is an info.
        key, space = next(iter(task.codec.parts.items()))
        own = {"observations": space, "next_observations": space, "actions": task.action_space}
        with reading(block.where):
            possible = list(_readings(block, heads, key, own, context.limit))
            found = possible and _plausible(possible, key, own, heads == ["array"], context)
    keys = [{field: at for field, (at, _) in each.items()} for each in found or possible]
    if len(found) == 1 and not _reward_may_be_flag(found[0]):
        return keys[0]
    settings = [",".join(map(":".join, each.items())) for each in keys[:4]]
    example = "observations:0:3,actions:3" if numbered else "observations:[NAME,...],actions:NAME"
    cause = f", and {len(found) or 'no'} readings fit {task.name}" if task and numbered else ""
    raise InputError(
        f"{block.where} has no observations under a known name, only {block.contents}{cause}. Set "
        + " or ".join(f"'demos.keys={{{each}}}'" for each in settings or [example])
        + (" with the right positions or ranges of columns." if numbered and not found else ".")
    )


def _plausible(
    readings: list[Reading], key: str, own: dict[str, Space], is_table: bool, context: Context
) -> list[Reading]:
    """Those that the environment does not speak against. A few values out of bounds do not."""
    rows = [{n: conformed(r[n][1], own[n], is_table) for n in own if n in r} for r in readings]
    misfit, idle = context.env.misfits(key, [(r["observations"], r.get("actions")) for r in rows]).T
    kept = (misfit < misfit.min() + _CLEARLY) & (misfit < idle + 5 * _CLEARLY)
    kept &= [not any(_mostly_outside(r[n], own[n]) for n in r) for r in rows]
    found = list(compress(readings, kept))
    # Beside a state in a tuple stands its action. A table's further column could be anything.
    acting = [each for each in found if "actions" in each]
    rivals = {each.get("rewards", [None])[0] for each in found if "actions" not in each}
    return acting if not is_table and rivals <= {each["actions"][0] for each in acting} else found


def _mostly_outside(values: Any, space: Space) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    return bool(((values < space.low - 1e-4) | (values > space.high + 1e-4)).mean(0).max() > 0.5)


def _reward_may_be_flag(reading: Reading) -> bool:
    typed = any(values.dtype == bool for _, values in reading.values())
    return "rewards" in reading and set(reading["rewards"][1].flat) == {0, 1} and not typed


def _readings(
    block: Block, heads: list[str], key: str, own: dict[str, Space], limit: int | None
) -> Iterator[Reading]:
    """All that the shapes, the types and the order of the rows allow."""
    space = own["observations"]
    stored = {h: block.entries.get(h) or block.entries.get(f"{h}/{key}") for h in heads}
    parts = {head: np.atleast_1d(each.read()) for head, each in stored.items() if each}
    parts = {head: values[:20_000] for head, values in parts.items() if values.dtype.kind in "biuf"}
    if all(conformed(v, space) is None and v.ndim > 1 + (h == "array") for h, v in parts.items()):
        parts = {head: v.reshape(-1, *v.shape[2:]) for head, v in parts.items()}  # a stack
    joined = "array" in parts and parts["array"].ndim == 2  # the fields are ranges of columns

    def extend(reading: Reading, at: int) -> Iterator[Reading]:
        if at == (parts["array"].shape[1] if joined else len(parts)):
            yield from [reading] if _agrees(reading, limit) else []
            return
        for field in (field for field in _FIELDS if field not in reading):
            to = at + (prod(own[field].shape or ()) if joined and field in own else 1)
            part = (f"{at}:{to}", parts["array"][:, at:to]) if joined else [*parts.items()][at]
            if _could_be(field, part[1], own.get(field), joined):
                yield from extend(reading | {field: part}, to)

    return extend({}, 0)


def _could_be(field: str, values: np.ndarray, space: spaces.Space | None, flat: bool) -> bool:
    scalar, rises = values.size == len(values), np.diff(values.ravel().astype(float))
    flag = scalar and np.isin(values, (0, 1)).all()
    counts = scalar and len(rises) > 9 and values.sum() > 1  # steps, episodes or seconds, perhaps
    if counts and ((rises == 1).mean() > 0.8 or 0 <= rises.min() < rises.max()):
        return False
    if field in _FIELDS[4:]:  # ends are rare, and no recording begins with one
        ends = values.ravel() == (field != "masks")
        return bool(flag and 0.3 >= ends.mean() >= (field == "masks") / len(ends) and not ends[0])
    if space is None or (flag and (values.dtype == bool or space.dtype == "f4")):
        return space is None and scalar and values.dtype != bool
    if (rows := conformed(values, space, flat)) is None:
        return False
    low, high = limits(space)
    whole = np.dtype(space.dtype).kind == "f" or (rows % 1 == 0).all()
    varies = len(rows) < 10 or (rows != rows[0]).any()
    return bool(whole and varies and ((rows >= low) & (rows <= high)).all())


def _agrees(reading: Reading, limit: int | None) -> bool:
    """Whether the fields of a reading bear one another out."""
    values = {field: each.reshape(len(each), -1) for field, (_, each) in reading.items()}
    now, then = values.pop("observations", None), values.get("next_observations")
    flags = {n: values[n][:, 0] == (n != "masks") for n in _FIELDS[4:] if n in values}
    if now is None or len({*map(len, values.values())}) > 1 or {"masks", "terminals"} <= {*flags}:
        return False
    ends = np.any([*flags.values()], axis=0) if flags else np.zeros(len(now), bool)
    at_limit = np.diff(np.flatnonzero(ends), prepend=-1) == limit
    if "timeouts" in flags and (len(flags) == 1 or (at_limit != flags["timeouts"][ends]).any()):
        return False  # they come beside another flag, at the step limit and only there
    if then is None or then.shape != now.shape:
        return then is None
    jumps = (then[:-1] != now[1:]).any(axis=1)
    return bool(jumps.sum() <= len(jumps) / 2 and (not jumps.any() or jumps[ends[:-1]].all()))
