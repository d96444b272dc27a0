"""A block made sense of: named, finite, of equal lengths and divided into episodes."""

from dataclasses import dataclass, replace

import numpy as np

from runner.demos.blocks import Block
from runner.demos.context import Context
from runner.demos.interpret.ends import MARKS, find_ends
from runner.demos.interpret.fields import Field, check_same_length, count_rows, parts_of, read_field
from runner.demos.interpret.flags import FLAGS
from runner.demos.interpret.identity import identify
from runner.demos.interpret.names import OBSERVED, Matched
from runner.demos.interpret.stacks import is_stacked, unstack
from runner.errors import InputError


@dataclass
class Recording:
    where: str
    fields: dict[str, Field]  # observations, next_observations (or their /KEY), actions, rewards
    # For each episode: what `find_ends` gives, its first row (`start`) and observation (`frame`),
    # whether its last step's successor is known (`has_final`), its `total` reward, and whether its
    # success flag is ever set (`reached`) and is so in the end (`success`, which may be NaN).
    episodes: np.recarray
    table: bool
    unused: list[str]


def interpret(block: Block, context: Context) -> Recording:
    matched = identify(block, context)
    try:
        return _recording(block, matched, context)
    except InputError as error:
        if context.config.only_successful or not matched.pop("successes", None):
            raise
        context.warn(f"the expert's success rate is unknown. {error}")
        return _recording(block, matched, context)


def _recording(block: Block, matched: Matched, context: Context) -> Recording:
    fields = {name: read_field(block, name, entries) for name, entries in matched.items()}
    context.warn(*block.warnings)
    _masks_as_flags(fields)
    _ends_as_lengths(fields)
    finals = _set_final_rows_apart(fields, context)
    if finals is None and not block.table and is_stacked(fields, context.task):
        fields = unstack(fields, context)

    now, then = (parts_of(fields, name) for name in OBSERVED)
    observed, *others = now.values()
    timed = [*(fields[name] for name in ("actions", "rewards") if name in fields), *then.values()]
    steps = timed[0] if timed else _steps_by_marks(fields, observed, context.limit)
    check_same_length(observed, *others)
    check_same_length(steps, *timed, *[observed] * bool(then))
    sizes = [{key: field.values.size for key, field in each.items()} for each in (now, then)]
    if then and sizes[0] != sizes[1]:
        raise observed.error(f"and the next ones differ: {block.contents}. Save them alike.")
    data = {n: f for n, f in fields.items() if n.startswith((*OBSERVED, "actions", "rewards"))}
    for field in (*data.values(), *parts_of(fields, "episode_ids").values()):
        field.check_finite()

    ends = find_ends(fields, steps, block.listed, context)
    lengths, count = ends["length"], len(ends["length"])
    if len(observed) - len(steps) not in (0, 1, count):
        raise observed.error(
            f"has {len(observed)} rows, but {steps.name} has {len(steps)}. Save one observation a "
            f"transition, or one more in each of the {count} episodes ({len(steps) + count} rows)."
        )
    if finals is not None and (odd := np.setxor1d(finals, (lengths + 1).cumsum() - 1)).size:
        raise steps.error(
            "is NaN or empty in some rows, which may only be so for the last observation of every "
            f"episode; that fails at {observed.place(odd[0])}. Fill in the missing values."
        )
    starts, extra = lengths.cumsum() - lengths, len(observed) == len(steps) + count
    ends |= {"start": starts, "frame": starts + extra * np.arange(count)}
    ends |= {"has_final": (extra or bool(then)) & ends["known"], "total": np.full(count, np.nan)}
    if "rewards" in data:
        ends["total"] = np.add.reduceat(data["rewards"].scalars(), starts, dtype=np.float64)
    ends["reached"], ends["success"] = _successes(fields.get("successes"), lengths)
    episodes = np.rec.fromarrays(list(ends.values()), [(n, v.dtype) for n, v in ends.items()])
    used = {part for each in matched.values() for n in each for part in (n, n.partition("[")[0])}
    unused = [name for name in block.entries if name not in used]
    return Recording(block.where, data, episodes, block.table, unused)


def _masks_as_flags(fields: dict[str, Field]) -> None:
    """A mask is 0 where an episode ends, so that nothing is bootstrapped from what follows."""
    masks, dones = fields.pop("masks", None), fields.get("dones")
    if not masks or {*fields} & {"terminals", "episode_lengths"} or {*masks.values.flat} != {0, 1}:
        return
    ended = masks.values == 0
    if ended.mean() > 0.5 and ended.size > 10 and not dones:
        raise masks.error(
            f"is ambiguous: it is mostly 0, and so hardly 1 − done. Set demos.keys.dones="
            f"{masks.names[0]} if 1 ends an episode, or else demos.keys.masks=null."
        )
    if not dones or ended.sum() < dones.values.sum():  # beside dones, they tell of terminations
        name = "dones" if "timeouts" in fields and not dones else "terminals"
        fields[name] = replace(masks, values=ended)


def _ends_as_lengths(fields: dict[str, Field]) -> None:
    """Diffusion Policy's `episode_ends` counts the rows so far. Elsewhere it names a flag."""
    if (ends := fields.pop("episode_ends", None)) and ends.scalars().min() == 0:
        fields.setdefault("dones", ends)
    elif ends:
        lengths = np.diff(ends.scalars().astype(float), prepend=0)
        ends.require(lengths > 0, "each episode must end after the one before")
        fields["episode_lengths"] = replace(ends, values=lengths)


def _set_final_rows_apart(fields: dict[str, Field], context: Context) -> np.ndarray | None:
    """The rows that hold an episode's last observation and no step. Other fields lose them."""
    if marks := fields.pop("last_rows", None):
        fields.setdefault("dones", marks)
    timed = [fields[name].values for name in ("actions", "rewards") if name in fields]
    if {*map(len, timed)} != {count_rows(fields)} or parts_of(fields, "next_observations"):
        return None
    first, late = np.arange(len(timed[0])) == 0, True
    if marks and marks.values.size == len(first):
        final, why = marks.flags(), f"{marks.name} marks it"
        # Dreamer stores each action beside the observation that it led to.
        late = timed[0][final].any() and not any(v[np.roll(final, 1)].any() for v in timed)
        late = context.config.actions == "previous" or late
    elif all(np.isnan(v[-1]).all() for v in timed):
        final, why = np.all([*map(_blank, timed)], 0), "its action and reward are empty"
        late = False
    elif np.isnan(timed[0][0]).all() and len(timed[0]) > 1:
        final, why = np.roll(_blank(timed[0]), -1), "the first row has no action"
    elif _has_filler(timed, context):
        final, why = first[::-1], "there is a row more than the step limit, and the first is all 0"
    else:
        return None
    if final.all() or not final[-1]:
        return None
    context.guess("An episode's last row is an observation and no step", why)
    if late:
        context.shifted = True
        context.guess("Each action belongs to the row before", "the first rows hold none")
    rows = np.flatnonzero(~final)
    for name, field in fields.items():
        if len(field) == len(final) and not name.startswith(OBSERVED):
            fields[name] = field.rows(rows + (late and not name.startswith("episode_")))
            if name in (*FLAGS, "successes") and context.config.repair:
                fields[name].values[final[rows + 1] & (field.scalars()[rows + 1] == 1)] = 1
    if fields.keys().isdisjoint(MARKS):
        lengths = np.diff(np.flatnonzero(final), prepend=-1) - 1
        fields["episode_lengths"] = replace(field, names=["empty rows"], values=lengths)
    return np.flatnonzero(final)


def _blank(values: np.ndarray) -> np.ndarray:
    return np.isnan(values).reshape(len(values), -1).all(axis=1)


def _has_filler(timed: list[np.ndarray], context: Context) -> bool:
    """Whether an episode of full length has a further row in front, whose action is a stand-in."""
    spare = len(timed[0]) - 1 == context.limit and bool((timed[0] % 1).any())
    return spare and context.config.repair and not any(v[0].any() for v in timed)


def _steps_by_marks(fields: dict[str, Field], observed: Field, limit: int | None) -> Field:
    """What counts the transitions of a file that has observations only."""
    flags = [fields[name] for name in MARKS if name in fields]
    count = len(observed) - (len(observed) - 1 == limit and all(len(flag) == 1 for flag in flags))
    if given := fields.get("episode_lengths"):
        total = int(np.nansum(given.scalars()))
        count = total if len(observed) == total + len(given) else len(observed)
    elif flag := next((flag for flag in flags if len(flag) > 1 or len(observed) == 2), None):
        return flag
    return replace(observed, values=observed.values[:count])


def _successes(flag: Field | None, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each episode's flag is ever set, and whether the last one that it has is."""
    if flag is None:
        return np.zeros(len(lengths), bool), np.full(len(lengths), np.nan)
    given = ~np.isnan(values := flag.scalars())  # many tasks report it on the last step only
    flag.require(np.isin(values, (0, 1)) | ~given, "a flag must be true, false, 1 or 0")
    for sizes in (lengths, lengths + 1, np.ones_like(lengths)):
        if len(flag) == sizes.sum():
            rows = np.arange(1, len(flag) + 1) * np.array([given, values == 1])
            last_given, last_set = np.maximum.reduceat(rows, sizes.cumsum() - sizes, axis=1)
            return last_set > 0, 1.0 * (last_set > 0) * (last_set == last_given)
    raise flag.error(f"has {len(flag)} rows. Save one flag a step, or one an episode.")
