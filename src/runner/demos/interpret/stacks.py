"""Arrays stacked as (episodes, steps, ...) or (steps, environments, ...), laid end to end."""

from dataclasses import replace
from math import prod

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.compatibility import conformed, part_of
from runner.demos.interpret.fields import Field, check_same_length
from runner.demos.interpret.flags import FLAGS
from runner.envs.task import Task

_EACH = (*FLAGS, "episode_lengths", "episode_ids", "successes")  # may have one value an episode


def is_stacked(fields: dict[str, Field], task: Task | None) -> bool:
    name, observed = next((name, field.values) for name, field in fields.items())
    widths = {n: f.values.shape[1] for n, f in fields.items() if f.values.ndim > 1}
    has_steps = {field for field in widths if widths.get(name, -1) - widths[field] in (0, 1)}
    # One number a step shows the layout best. Flags may also be one an episode.
    if any(widths[field] > 1 for field in has_steps & {"rewards", *FLAGS, "episode_starts"}):
        return True
    if fields.keys() & {name, "actions", "rewards"} - has_steps:
        return False
    if task is None or (space := part_of(task.observation_space, name)) is None:
        return "rewards" not in fields and observed.ndim == 3 and observed.dtype != np.uint8
    return conformed(observed, space) is None and conformed(observed[0], space) is not None


def unstack(fields: dict[str, Field], context: Context) -> dict[str, Field]:
    """Flat fields, with `episode_lengths`, or with `streams`: each environment's last row."""
    own = {n: f for n, f in fields.items() if n in _EACH and f.values.size == len(f)}
    stacked = {name: field for name, field in fields.items() if name not in own}
    flags = [stacked[name].values for name in FLAGS if name in stacked]
    timed = [stacked[name] for name in ("actions", "rewards", *FLAGS) if name in stacked]
    observed, given = next(iter(stacked.values())), own.get("episode_lengths")
    sizes = [*(reference := timed[0] if timed else observed).values.shape, 1][:2]
    done = sum((f.reshape(sizes) == 1 for f in flags if f.size == prod(sizes)), np.zeros(sizes))
    axis, reason = int(context.config.time_axis != 0), "the settings or the lengths say so"
    if guessed := context.config.time_axis is None and context.config.repair and not given:
        axis, reason = _time_axis(stacked, done, context.limit)
    layout = ("(steps, environments, ...)", "(episodes, steps, ...)")[axis]
    (context.guess if guessed else context.decide)(f"The arrays are stacked as {layout}", reason)
    count, steps = sizes[1 - axis], sizes[axis] - (not timed and sizes[axis] - 1 == context.limit)
    lengths = given.counts(steps) if given else np.full(count, steps)
    check_same_length(reference, given or reference)
    flat = {}
    for name, field in stacked.items():
        values = field.values.swapaxes(0, 1 - axis) if field.values.ndim > 1 else field.values
        extra = int(name.startswith("observations") and values.shape[:2] == (count, steps + 1))
        if values.shape[:2] != (count, steps + extra):
            raise field.error(
                f"has shape {field.values.shape}, but {reference.name} has {reference.values.shape}"
                f". Stack every field as {layout}; observations may have one step more."
            )
        if extra and not given and np.delete(done, -1, axis).any():  # it serves several episodes
            flat[name] = _end_to_end(field, values[:, :-1], lengths, axis)
            flat[f"next_{name}"] = _end_to_end(field, values[:, 1:], lengths, axis)
        else:
            flat[name] = _end_to_end(field, values, lengths + extra, axis)
    flat |= {name: field for name, field in own.items() if name != "episode_ids"}
    if axis == 0 and flat.keys() & {*FLAGS, "episode_starts", "episode_ids"}:
        return flat | {"streams": replace(observed, values=lengths.cumsum() - 1)}
    return flat | {"episode_lengths": given or replace(observed, names=["stack"], values=lengths)}


def _time_axis(stacked: dict[str, Field], done: np.ndarray, limit: int | None) -> tuple[int, str]:
    """`done` has the first two axes of a field with one row a step."""
    (name, observed), *_ = stacked.items()
    now, then = observed.values, stacked.get(f"next_{name}", observed).values
    then, size, gap = then if then.shape == now.shape else now, done.shape, [np.inf, np.inf]
    for a in (a for a in (0, 1) if now.shape[a] > 1):  # how far a step leads from the successor
        at = np.random.default_rng(0).integers(np.subtract(now.shape[:2], (1 - a, a)), size=(99, 2))
        gap[a] = np.median([np.abs(now[i + 1 - a, j + a] - 1.0 * then[i, j]).mean() for i, j in at])
    gradual = gap[0] < gap[1] / 2 and size[0] > size[1], gap[1] < gap[0] / 2
    proofs = {
        "the observations have one step more along it": np.subtract(now.shape[:2], size) == 1,
        "next observations follow that axis": np.equal(gap, 0) & (then is not now),
    }
    signs = {
        "end flags lie on its last step": (done[-1].all(), done[:, -1].all()),
        "it is as long as the step limit": (size[0] == limit, size[1] == limit),
        "the states change gradually along it": gradual,
    }
    usual = {"nothing speaks against it": (False, size[0] <= size[1] and gap[1] <= 2 * gap[0])}
    for evidence in (proofs, signs, usual):
        if found := {int(b): reason for reason, (a, b) in evidence.items() if a != b}:
            if len(found) > 1:
                break
            return found.popitem()
    raise observed.error(
        f"is ambiguous: time may run along either axis of its shape {now.shape}. Set "
        "demos.time_axis=0 for (steps, environments), or 1 for (episodes, steps)."
    )


def _end_to_end(field: Field, values: np.ndarray, lengths: np.ndarray, axis: int) -> Field:
    width, outer = values.shape[1], ("environment", "episode")[axis]
    flat = replace(field, place=lambda row: f"{outer} {row // width}, row {row % width}")
    flat = replace(flat, values=values.reshape(-1, *values.shape[2:]))
    used = np.arange(width) < lengths[:, None]
    return flat if used.all() else flat.rows(np.flatnonzero(used))
