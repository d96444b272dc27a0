"""A block made sense of: named, finite, of equal lengths and divided into episodes."""

from dataclasses import dataclass

import numpy as np

from runner.demos.blocks import Block, listing
from runner.demos.interpret.boundaries import FLAGS, MARKS, Boundaries, find_boundaries
from runner.demos.interpret.fields import Field, check_same_length, parts_of, read_field
from runner.demos.interpret.stacks import is_stacked, unstack
from runner.demos.names import OBSERVED, Names
from runner.errors import InputError


@dataclass(frozen=True)
class Recording:
    """Episodes one after another, still in the file's shapes and types."""

    where: str
    fields: dict[str, Field]  # observations, next_observations (or their /KEY), actions, rewards
    boundaries: Boundaries
    has_finals: bool  # observations has T + 1 rows for an episode of T steps
    table: bool
    unused: list[str]
    env_id: str | None


def interpret(block: Block, names: Names) -> Recording:
    matched, task = names.match(block), names.task
    fields = {name: read_field(block, name, entries) for name, entries in matched.items()}
    used = {entry for entries in matched.values() for entry in entries}
    limit = task.max_episode_steps if task else None
    finals = _final_rows(fields) if block.table else None
    if finals is not None:
        rest = np.flatnonzero(~finals)
        fields = {n: f if n.startswith(OBSERVED) else f.rows(rest) for n, f in fields.items()}
    elif not block.table and is_stacked(fields, task):
        fields = unstack(fields, limit)

    observed, *others = parts_of(fields, "observations").values()
    timed = [fields[name] for name in ("actions", "rewards") if name in fields]
    timed += parts_of(fields, "next_observations").values()
    steps = timed[0] if timed else _steps_by_marks(fields, observed, limit)
    check_same_length(observed, *others)
    check_same_length(steps, *timed)
    data = {name: field for name, field in fields.items() if name not in MARKS}
    for field in data.values():
        field.check_finite()
    if "rewards" in data:
        data["rewards"].scalars()

    boundaries = find_boundaries(fields, steps, limit)
    episodes = len(boundaries.lengths)
    if parts_of(fields, "next_observations"):
        _check_next(fields, observed, steps)
    elif len(observed) - len(steps) not in (0, 1, episodes):
        raise InputError(
            f"{block.where}: {observed.name} has {len(observed)} rows, but {steps.name} has "
            f"{len(steps)}. Save one observation a transition, or one more in each of the "
            f"{episodes} episodes ({len(steps) + episodes} rows)."
        )
    if finals is not None:
        _check_final_rows(finals, boundaries, observed)
    return Recording(
        where=block.where,
        fields=data,
        boundaries=boundaries,
        has_finals=len(observed) == len(steps) + episodes,
        table=block.table,
        unused=[name for name in block.entries if name not in used],
        env_id=block.env_id,
    )


def _steps_by_marks(fields: dict[str, Field], observed: Field, limit: int | None) -> Field:
    """What counts the transitions of a file that has observations only."""
    flags = [fields[name] for name in (*FLAGS, "episode_starts", "episode_ids") if name in fields]
    if given := fields.get("episode_lengths"):
        total = int(np.nansum(given.scalars()))
        return observed.rows(np.arange(total)) if len(observed) == total + len(given) else observed
    if len(observed) - 1 == limit and all(len(flag) == 1 for flag in flags):
        return observed.rows(np.arange(len(observed) - 1))
    return next((flag for flag in flags if len(flag) > 1 or len(observed) == 2), observed)


def _check_next(fields: dict[str, Field], observed: Field, steps: Field) -> None:
    check_same_length(steps, observed)
    now, then = parts_of(fields, "observations"), parts_of(fields, "next_observations")
    if now.keys() != then.keys():
        raise InputError(
            f"{observed.where}: the observations are {listing([f.names[0] for f in now.values()])}"
            f", but the next ones are {listing([f.names[0] for f in then.values()])}. Save the "
            "same parts in both, or leave the next observations out."
        )
    for key, field in now.items():
        if field.values.size != then[key].values.size:
            raise InputError(
                f"{field.where}: {field.name} has shape {field.values.shape}, but "
                f"{then[key].name} has {then[key].values.shape}. Save them alike."
            )


def _final_rows(fields: dict[str, Field]) -> np.ndarray | None:
    """A table's rows that hold an episode's last observation, and no action or reward."""
    timed = [fields[name].values for name in ("actions", "rewards") if name in fields]
    if not timed or parts_of(fields, "next_observations"):
        return None
    if not all(np.isnan(values[-1]).all() for values in timed):
        return None
    blank = np.all([np.isnan(v).reshape(len(v), -1).all(axis=1) for v in timed], axis=0)
    return None if blank.all() else blank


def _check_final_rows(finals: np.ndarray, boundaries: Boundaries, observed: Field) -> None:
    misplaced = np.setxor1d(np.flatnonzero(finals), (boundaries.lengths + 1).cumsum() - 1)
    if misplaced.size:
        raise InputError(
            f"{observed.where}: the action and reward are NaN or empty in some rows, which may "
            f"only be so for the last observation of every episode; that fails at "
            f"{observed.place(int(misplaced[0]))}. Fill in the missing values."
        )
