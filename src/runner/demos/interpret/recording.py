"""A block made sense of: named, finite, of equal lengths and divided into episodes."""

from dataclasses import dataclass, replace

import numpy as np

from runner.demos.blocks import Block, listing
from runner.demos.context import Context
from runner.demos.interpret.ends import FLAGS, MARKS, Ends, find_ends
from runner.demos.interpret.fields import Field, check_same_length, parts_of, read_field
from runner.demos.interpret.names import OBSERVED, Matched, Names
from runner.demos.interpret.stacks import is_stacked, unstack
from runner.demos.interpret.unnamed import deduce_keys
from runner.errors import InputError


@dataclass
class Recording:
    """Episodes one after another. Each array has one item an episode."""

    where: str
    fields: dict[str, Field]  # observations, next_observations (or their /KEY), actions, rewards
    ends: Ends
    extra_row: bool  # observations has T + 1 rows for an episode of T steps
    has_final: np.ndarray  # whether the observation after the last step is known
    chosen: np.ndarray
    successes: Field | None
    table: bool
    unused: list[str]

    @property
    def starts(self) -> np.ndarray:
        return self.ends.lengths.cumsum() - self.ends.lengths

    @property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.fields["rewards"].scalars(), self.starts, dtype=np.float64)


def interpret(block: Block, context: Context) -> Recording:
    matched = _match(block, context)
    fields = {name: read_field(block, name, entries) for name, entries in matched.items()}
    context.warn(*block.warnings)
    _masks_as_flags(fields, context)
    if last_rows := fields.pop("last_rows", None):
        fields.setdefault("dones", last_rows)
    finals = _set_final_rows_apart(fields, last_rows, block.table, context)
    if finals is None and not block.table and is_stacked(fields, context.task):
        fields = unstack(fields, context)

    timed = [fields[name] for name in ("actions", "rewards") if name in fields]
    timed += parts_of(fields, "next_observations").values()
    steps = timed[0] if timed else _steps_by_marks(fields, context.limit)
    check_same_length(*parts_of(fields, "observations").values())
    check_same_length(steps, *timed)
    _check_next(fields, steps)
    data = [name for name in fields if name.startswith((*OBSERVED, "actions", "rewards"))]
    for name in data:
        fields[name].check_finite()
    if "rewards" in fields:
        fields["rewards"].scalars()

    del timed
    ends = find_ends(fields, steps, block.listed, context)
    observed, count, episodes = fields[data[0]], ends.lengths.sum(), len(ends.lengths)
    if len(observed) - count not in (0, 1, episodes):
        raise InputError(
            f"{block.where}: {observed.name} has {len(observed)} rows, but {steps.name} has "
            f"{count}. Save one observation a transition, or one more in each of the "
            f"{episodes} episodes ({count + episodes} rows)."
        )
    if finals is not None and (odd := np.setxor1d(finals, (ends.lengths + 1).cumsum() - 1)).size:
        raise InputError(
            f"{block.where}: the action and reward are NaN or empty in some rows, which may "
            f"only be so for the last observation of every episode; that fails at "
            f"{observed.place(int(odd[0]))}. Fill in the missing values."
        )
    extra_row = len(observed) == count + episodes
    used = {
        name.partition("[")[0] if name not in block.entries else name
        for entries in matched.values()
        for name in entries
    }
    return Recording(
        where=block.where,
        fields={name: fields[name] for name in data},
        ends=ends,
        extra_row=extra_row,
        has_final=np.full(episodes, extra_row or bool(parts_of(fields, "next_observations"))),
        chosen=np.ones(episodes, bool),
        successes=fields.get("successes"),
        table=block.table,
        unused=[name for name in block.entries if name not in used],
    )


def _match(block: Block, context: Context) -> Matched:
    """What each array is: by `demos.keys`, by its name, or else by its shape and values."""
    config, names, deduced = context.config, context.names, dict[str, str]()
    if not any(name.startswith("observations") for name in names.match(block)):
        # The episodes of a list share one reading.
        if (layout := tuple(block.entries)) not in context.deduced:
            context.deduced[layout] = deduce_keys(block, context.task)
        deduced = context.deduced[layout]
        names = Names({**deduced, **config.keys}, context.task, config.repair)
    matched = names.match(block)
    if not config.only_successful:
        matched.pop("successes", None)
    masks = matched.get("masks", {}).values()
    timed = [
        each.shape for name in ("rewards", "actions") for each in matched.get(name, {}).values()
    ]
    if any(
        each.dtype.kind not in "biuf" or not timed or np.prod(each.shape) > np.prod(timed[0])
        for each in masks
    ):
        del matched["masks"]  # they say which actions are allowed
    for name, entries in matched.items():
        given = name in names.given or name.partition("/")[0] in names.given
        why = "demos.keys says so" if given else "of its name"
        why = "no other reading fits the spaces and the values" if name in deduced else why
        first, *_, last = [*entries, *entries]
        context.decide(f"'{first}'{f' to {last!r}' * (first != last)} is read as {name}", why)
    return matched


def _masks_as_flags(fields: dict[str, Field], context: Context) -> None:
    """A mask is 0 where an episode ends, so that nothing is bootstrapped from what follows."""
    masks = fields.pop("masks", None)
    if masks is None or "terminals" in fields or not np.isin(masks.values, (0, 1)).all():
        return
    ended, dones = masks.values == 0, fields.get("dones")
    if dones and (
        ended.size != dones.values.size or not (ended.ravel() < dones.values.ravel()).any()
    ):
        return
    if ended.mean() > 0.5 and ended.size > 10 and not is_stacked(fields, context.task):
        raise InputError(
            f"{masks.where} is ambiguous: {masks.name} is mostly 0, so it is hardly 1 − done. Set "
            f"demos.keys.dones={masks.names[0]} if 1 ends an episode, or demos.keys.masks=null."
        )
    name = "dones" if "timeouts" in fields and not dones else "terminals"
    fields[name] = replace(masks, values=ended)


def _set_final_rows_apart(
    fields: dict[str, Field], last_rows: Field | None, table: bool, context: Context
) -> np.ndarray | None:
    """The rows that hold an episode's last observation and no step. Other fields lose them."""
    timed = [fields[name].values for name in ("actions", "rewards") if name in fields]
    if (
        not timed
        or parts_of(fields, "next_observations")
        or len({*map(len, fields.values())} - {1}) > 1
    ):
        return None
    if last_rows and last_rows.values.size == len(last_rows) == len(timed[0]):
        final, why = last_rows.flags(), f"{last_rows.name} marks it"
    elif all(np.isnan(values[-1]).all() for values in timed) and not is_stacked(
        fields, context.task
    ):
        final = np.all([np.isnan(v).reshape(len(v), -1).all(axis=1) for v in timed], axis=0)
        why = "its action and reward are empty"
    else:
        return None
    if final.all() or not final.any():
        return None
    rows, first = np.flatnonzero(~final), np.roll(final, 1)
    # Dreamer stores each action beside the observation that it led to.
    late = not any(v[first].any() for v in timed) and np.nan_to_num(timed[0][final]).any()
    context.decide("An episode's last row is an observation and no step", why)
    if late:
        context.decide("Each action belongs to the row before", "the first rows' are all 0")
    for name, field in fields.items():
        if len(field) == len(final) and not name.startswith(OBSERVED):
            fields[name] = field.rows(rows + (late and name in ("actions", "rewards")))
            if name in (*FLAGS, "successes") and context.config.repair:
                moved = (field.values[rows + 1].T == 1) & final[rows + 1]
                fields[name] = replace(
                    fields[name], values=np.where(moved.T, 1, fields[name].values)
                )
    return np.flatnonzero(final)


def _steps_by_marks(fields: dict[str, Field], limit: int | None) -> Field:
    """What counts the transitions of a file that has observations only."""
    observed = next(iter(fields.values()))
    flags = [fields[name] for name in MARKS if name in fields]
    count = len(observed) - (len(observed) - 1 == limit and all(len(flag) == 1 for flag in flags))
    if given := fields.get("episode_lengths"):
        total = int(np.nansum(given.scalars()))
        count = total if len(observed) == total + len(given) else len(observed)
    elif flag := next((flag for flag in flags if len(flag) > 1 or len(observed) == 2), None):
        return flag
    return replace(observed, values=observed.values[:count])


def _check_next(fields: dict[str, Field], steps: Field) -> None:
    now, then = parts_of(fields, "observations"), parts_of(fields, "next_observations")
    if then:
        check_same_length(steps, *now.values())
    if then and {k: f.values.size for k, f in now.items()} != {
        k: f.values.size for k, f in then.items()
    }:
        held = [
            listing([f"{f.names[0]} {f.values.shape}" for f in p.values()]) for p in (now, then)
        ]
        raise InputError(
            f"{steps.where}: the observations are {held[0]}, but the next ones are {held[1]}. "
            "Save them alike, or leave the next observations out."
        )
