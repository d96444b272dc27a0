"""Arrays stacked as (episodes, steps, ...) or (steps, environments, ...), laid end to end."""

from dataclasses import replace

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.compatibility import conformed, part_of
from runner.demos.interpret.continuity import sample
from runner.demos.interpret.ends import FLAGS
from runner.demos.interpret.fields import Field, check_same_length
from runner.envs.task import Task

_EACH = (*FLAGS, "episode_lengths", "episode_ids", "successes")  # may have one value an episode


def is_stacked(fields: dict[str, Field], task: Task | None) -> bool:
    name, observed = next((name, field.values) for name, field in fields.items())
    widths = {
        n: f.values.shape[1] for n, f in fields.items() if min(f.values.ndim, observed.ndim) > 1
    }
    has_steps = {field for field in widths if widths[name] - widths[field] in (0, 1)}
    # One number a step shows the layout best. Flags may also be one an episode.
    if any(widths[field] > 1 for field in has_steps & {"rewards", *FLAGS, "episode_starts"}):
        return True
    if fields.keys() & {name, "actions", "rewards"} - has_steps:
        return False
    if (space := task and part_of(task.observation_space, name)) is None:
        return "rewards" not in fields and observed.ndim == 3 and observed.dtype != np.uint8
    return conformed(observed, space) is None and conformed(observed[0], space) is not None


def unstack(fields: dict[str, Field], context: Context) -> dict[str, Field]:
    """Flat fields, with `episode_lengths`, or with `streams`: each environment's last row."""
    own = {n: f for n, f in fields.items() if n in _EACH and f.values.size == len(f)}
    stacked = {name: field for name, field in fields.items() if name not in own}
    timed = [stacked[name] for name in ("actions", "rewards", *FLAGS) if name in stacked]
    observed = next(iter(stacked.values()))
    reference, given = timed[0] if timed else observed, own.get("episode_lengths")
    sizes = [*reference.values.shape, 1][:2]
    axis, reason = _time_axis(stacked, sizes, bool(given), context)
    layout = ("(steps, environments, ...)", "(episodes, steps, ...)")[axis]
    context.decide(f"The arrays are stacked as {layout}", reason)
    count, steps = sizes[1 - axis], sizes[axis] - (not timed and sizes[axis] - 1 == context.limit)
    lengths = given.counts(steps) if given else np.full(count, steps)
    check_same_length(*([reference, given] if given else [reference]))
    early = any(
        stacked[n].values.take(range(steps - 1), axis, mode="clip").any()
        for n in FLAGS
        if n in stacked
    )
    flat = {}
    for name, field in stacked.items():
        values = (
            field.values.swapaxes(0, 1) if axis == 0 and field.values.ndim > 1 else field.values
        )
        extra = int(name.startswith("observations") and values.shape[:2] == (count, steps + 1))
        if values.shape[:2] != (count, steps + extra):
            raise field.error(
                f"has shape {field.values.shape}, but {reference.name} has {reference.values.shape}"
                f". Stack every field as {layout}; observations may have one step more."
            )
        if extra and early and not given:  # the one extra step cannot serve several episodes
            flat[name] = _end_to_end(field, values[:, :-1], lengths, axis)
            flat[f"next_{name}"] = _end_to_end(field, values[:, 1:], lengths, axis)
        else:
            flat[name] = _end_to_end(field, values, lengths + extra, axis)
    flat |= {name: field for name, field in own.items() if name != "episode_ids"}
    if axis == 0 and flat.keys() & {*FLAGS, "episode_starts", "episode_ids"}:
        return flat | {"streams": replace(observed, values=lengths.cumsum() - 1)}
    return flat | {"episode_lengths": given or replace(observed, names=["stack"], values=lengths)}


def _time_axis(
    stacked: dict[str, Field], sizes: list[int], has_lengths: bool, context: Context
) -> tuple[int, str]:
    """`sizes` are the first two of a field with one row a step."""
    if context.config.time_axis is not None or not context.config.repair or has_lengths:
        return int(context.config.time_axis != 0), "the settings or the lengths say so"
    name, observed = next(iter(stacked.items()))
    now, then = observed.values, stacked.get(f"next_{name}", observed).values
    then = then if then.shape == now.shape else now
    done = [
        stacked[n].values.reshape(sizes)
        for n in FLAGS
        if n in stacked and stacked[n].values.size == np.prod(sizes)
    ]
    rows, gaps = np.unravel_index(sample(len(now) * now.shape[1])[::8], now.shape[:2]), []
    for a in (0, 1):  # how far a step along each axis is from the successor, or from the row
        i, j = (each[rows[a] + 1 < now.shape[a]] for each in rows)
        apart = [
            np.abs(now[k + 1 - a, m + a] - np.float32(then[k, m])).mean()
            for k, m in zip(i, j, strict=True)
        ]
        gaps.append(np.median(apart or np.inf))
    evidence = {
        "the observations have one step more along it": lambda a: now.shape[a] == sizes[a] + 1,
        "next observations follow that axis": lambda a: then is not now and gaps[a] == 0,
        "end flags lie on its last step": lambda a: (
            bool(done) and np.any(done, 0).take(-1, a).all()
        ),
        "it is as long as the step limit": lambda a: context.limit == sizes[a],
        "the states change gradually along it": lambda a: (
            gaps[a] < gaps[1 - a] / 2 and (a or sizes[0] > sizes[1])
        ),
        "nothing speaks against it": lambda a: a and sizes[0] <= sizes[1] and gaps[1] < 2 * gaps[0],
    }
    for reason, holds in evidence.items():
        if bool(holds(0)) != bool(holds(1)):
            return int(bool(holds(1))), reason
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
