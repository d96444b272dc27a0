"""Arrays stacked as (episodes, steps, ...) or (steps, environments, ...), laid end to end."""

from dataclasses import replace

import numpy as np

from runner.demos.context import Context
from runner.demos.interpret.compatibility import conformed, part_of
from runner.demos.interpret.continuity import sample
from runner.demos.interpret.ends import FLAGS
from runner.demos.interpret.fields import Field, check_same_length, parts_of
from runner.envs.task import Task
from runner.errors import InputError


def is_stacked(fields: dict[str, Field], task: Task | None) -> bool:
    name, observed = next((name, field.values) for name, field in fields.items())
    steps = {
        field: f.values.shape[1] if f.values.ndim > 1 and observed.ndim > 1 else -9
        for field, f in fields.items()
    }
    has_steps = {
        field for field in steps if steps[name] - steps[field] in (0, 1) and steps[name] > 0
    }
    # One number a step shows the layout best. Flags may also be one an episode.
    if any(steps[field] > 1 for field in has_steps & {"rewards", *FLAGS, "episode_starts"}):
        return True
    if fields.keys() & {name, "actions", "rewards"} - has_steps:
        return False
    space = part_of(task.observation_space, name) if task else None
    if space is None:
        return "rewards" not in fields and observed.ndim == 3 and observed.dtype != np.uint8
    return conformed(observed, space) is None and conformed(observed[0], space) is not None


def unstack(fields: dict[str, Field], context: Context) -> dict[str, Field]:
    """Flat fields, with `episode_lengths`, or with `streams`: each environment's last row."""
    own = {n: f for n, f in fields.items() if n in _EACH and f.values.size == len(f)}
    stacked = {name: field for name, field in fields.items() if name not in own}
    axis, reason = _time_axis(stacked, "episode_lengths" in own, context)
    layout = ("(steps, environments, ...)", "(episodes, steps, ...)")[axis]
    context.decide(f"The arrays are stacked as {layout}", reason)
    if axis == 0:
        stacked = {
            n: replace(f, values=f.values.swapaxes(0, 1) if f.values.ndim > 1 else f.values)
            for n, f in stacked.items()
        }
    observed = next(iter(stacked.values()))
    check_same_length(observed, *stacked.values())
    timed = [stacked[name] for name in ("actions", "rewards", *FLAGS) if name in stacked]
    reference = timed[0] if timed else observed
    steps = (*reference.values.shape, 1)[1]
    steps -= not timed and steps - 1 == context.limit
    for name, field in stacked.items():
        allowed = (steps, steps + 1) if name.startswith("observations") else (steps,)
        if field.values.ndim < 2 or field.values.shape[1] not in allowed:
            raise InputError(
                f"{field.where}: {field.name} has shape {field.values.shape}, but "
                f"{reference.name} has {reference.values.shape}. Stack every field as "
                f"{layout}; observations may have one step more."
            )
    given = own.get("episode_lengths") or replace(observed, values=np.full(len(observed), steps))
    check_same_length(observed, given)
    lengths = given.scalars()
    if (wrong := ~((lengths >= 1) & (lengths <= steps) & (lengths % 1 == 0))).any():
        raise InputError(
            f"{given.first(wrong)}, but there is room for 1 to {steps} steps. Correct it."
        )
    early = any(stacked[name].values[:, :-1].any() for name in FLAGS if name in stacked)
    if "episode_lengths" not in own and early and observed.values.shape[1] > steps:
        for name in [name for name in stacked if name.startswith("observations")]:
            stacked[f"next_{name}"] = replace(stacked[name], values=stacked[name].values[:, 1:])
            stacked[name] = replace(stacked[name], values=stacked[name].values[:, :-1])
    flat = {name: _end_to_end(field, lengths, steps, axis) for name, field in stacked.items()}
    flat |= {name: field for name, field in own.items() if name != "episode_ids"}
    if axis == 0 and flat.keys() & {*FLAGS, "episode_starts", "episode_ids"}:
        return flat | {"streams": replace(given, values=lengths.cumsum() - 1)}
    return flat | {"episode_lengths": given}


_EACH = (*FLAGS, "episode_lengths", "episode_ids", "successes")  # may have one value an episode


def _time_axis(stacked: dict[str, Field], has_lengths: bool, context: Context) -> tuple[int, str]:
    if context.config.time_axis is not None or not context.config.repair or has_lengths:
        return 0 if context.config.time_axis == 0 else 1, "the settings or the lengths say so"
    key, observed = next(iter(parts_of(stacked, "observations").items()))
    following, shape = parts_of(stacked, "next_observations").get(key), observed.values.shape
    timed = next((stacked[n].values.shape for n in ("actions", "rewards") if n in stacked), shape)
    flags = [stacked[n].values for n in FLAGS if n in stacked and stacked[n].values.ndim > 1]
    done = np.any([flag.reshape(timed[:2]) for flag in flags if flag.size == np.prod(timed[:2])], 0)
    at = np.unravel_index(sample(shape[0] * shape[1])[::8], shape[:2])
    gaps = []  # for each axis: how far a step along it is from the row, or from its successor
    for axis in (0, 1):
        inside = at[axis] < shape[axis] - 1
        i, j = at[0][inside], at[1][inside]
        then = (
            following.values if following and following.values.shape == shape else observed.values
        )
        gap = np.abs(observed.values[i + 1 - axis, j + axis] - then[i, j].astype(np.float32))
        gaps.append(np.median(gap.reshape(len(i), -1).mean(axis=1)) if len(i) else np.inf)
    evidence = {
        "the observations have one step more along it": [
            shape[a] == (*timed, 0)[a] + 1 for a in (0, 1)
        ],
        "next observations follow that axis": [bool(following) and gap == 0 for gap in gaps],
        "the end flags lie on its last step": [
            np.ndim(done) > 0 and done.take(-1, a).all() for a in (0, 1)
        ],
        "it is as long as the step limit": [context.limit in (n, n - 1) for n in shape[:2]],
        "the states change gradually along it": [
            gaps[0] < gaps[1] / 2 and shape[0] > shape[1],
            gaps[1] < gaps[0] / 2,
        ],
        "nothing speaks for time on the first axis": [
            False,
            shape[0] <= shape[1] and gaps[1] < 2 * gaps[0],
        ],
    }
    for reason, (first, second) in evidence.items():
        if first != second:
            return int(second), reason
    raise InputError(
        f"{observed.where} is ambiguous: {observed.name} has shape {shape}, and time may run along "
        "either axis. Set demos.time_axis=0 for (steps, environments), or 1 for (episodes, steps)."
    )


def _end_to_end(field: Field, lengths: np.ndarray, steps: int, axis: int) -> Field:
    width, outer = field.values.shape[1], ("environment", "episode")[axis]
    flat = replace(
        field,
        values=field.values.reshape(-1, *field.values.shape[2:]),
        place=lambda row: f"{outer} {row // width}, row {row % width}",
    )
    used = np.arange(width) < lengths[:, None] + (width - steps)
    return flat if used.all() else flat.rows(np.flatnonzero(used))
