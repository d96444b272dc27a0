"""Episodes stacked as (E, T, ...), laid end to end."""

from dataclasses import replace

import numpy as np

from runner.demos.interpret.boundaries import FLAGS
from runner.demos.interpret.compatibility import conformed, part_of
from runner.demos.interpret.fields import Field, check_same_length
from runner.envs.task import Task
from runner.errors import InputError


def is_stacked(fields: dict[str, Field], task: Task | None) -> bool:
    name = next(name for name in fields if name.startswith("observations"))
    observed = fields[name].values
    if observed.ndim < 2:
        return False

    def has_steps(field: str) -> bool:
        values = fields[field].values
        return values.ndim > 1 and observed.shape[1] - values.shape[1] in (0, 1)

    # One number a step shows the layout best. Flags may also be one an episode.
    for field in ("rewards", *FLAGS, "episode_starts"):
        if field in fields and has_steps(field) and fields[field].values.shape[1] > 1:
            return True
    if not all(has_steps(field) for field in ("actions", "rewards") if field in fields):
        return False
    space = part_of(task.observation_space, name) if task else None
    if space is None:
        return "rewards" not in fields and observed.ndim == 3 and observed.dtype != np.uint8
    return conformed(observed, space) is None and conformed(observed[0], space) is not None


def unstack(fields: dict[str, Field], limit: int | None) -> dict[str, Field]:
    """Flat fields, with `episode_lengths`. Where the file has those, padding is dropped."""
    observed = next(field for name, field in fields.items() if name.startswith("observations"))
    stacked = {
        name: field
        for name, field in fields.items()
        if name not in ("episode_lengths", "episode_ids")
        and not (name in FLAGS and field.values.size == len(field))
    }
    check_same_length(observed, *stacked.values())
    timed = [stacked[name] for name in ("actions", "rewards", *FLAGS) if name in stacked]
    reference = timed[0] if timed else observed
    steps = reference.values.shape[1] if reference.values.ndim > 1 else 1
    if not timed and steps - 1 == limit:
        steps -= 1
    for name, field in stacked.items():
        allowed = (steps, steps + 1) if name.startswith("observations") else (steps,)
        if field.values.ndim < 2 or field.values.shape[1] not in allowed:
            raise InputError(
                f"{field.where}: {field.name} has shape {field.values.shape}, but "
                f"{reference.name} has {reference.values.shape}. Stack every field as "
                "(episodes, steps, ...); observations may have one step more."
            )

    if given := fields.get("episode_lengths"):
        check_same_length(observed, given)
        lengths = given.scalars()
        if (wrong := ~((lengths >= 1) & (lengths <= steps) & (lengths % 1 == 0))).any():
            raise InputError(
                f"{given.first(wrong)}, but the episodes have room for 1 to {steps} steps. "
                "Correct it."
            )
    else:
        _refuse_early_ends(stacked)
        lengths = np.full(len(observed), steps)
        given = replace(observed, values=lengths)
    flat = {name: _end_to_end(field, lengths, steps) for name, field in stacked.items()}
    per_episode = {name: fields[name] for name in FLAGS if name in fields}
    return per_episode | flat | {"episode_lengths": given}


def _refuse_early_ends(stacked: dict[str, Field]) -> None:
    for field in (stacked[name] for name in FLAGS if name in stacked):
        if (early := np.argwhere(field.values[:, :-1] == 1)).size:
            raise InputError(
                f"{field.where} is ambiguous: it is stacked as {field.values.shape[:2]} "
                f"(episodes, steps), but {field.name} ends episode {early[0][0]} at step "
                f"{early[0][1]}. What follows may be padding, another episode or, if time is "
                "the first axis, another environment. Add 'episode_lengths' if it is padding; "
                "else save the episodes one after another."
            )


def _end_to_end(field: Field, lengths: np.ndarray, steps: int) -> Field:
    width = field.values.shape[1]
    flat = replace(
        field,
        values=field.values.reshape(-1, *field.values.shape[2:]),
        place=lambda row: f"episode {row // width}, row {row % width}",
    )
    used = np.arange(width) < lengths[:, None] + (width - steps)
    return flat if used.all() else flat.rows(np.flatnonzero(used))
