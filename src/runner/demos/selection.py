"""Choosing episodes, joining their recordings, and choosing transitions."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from runner.demos.context import Context
from runner.demos.demonstrations import Demonstrations
from runner.demos.interpret.fields import Field, count_rows, parts_of
from runner.demos.interpret.recording import Recording
from runner.envs.task import Task
from runner.errors import InputError


def first_recordings(recordings: Iterable[Recording], context: Context) -> list[Recording]:
    """As many as hold `demos.episodes` that pass the filters. Later ones are not read."""
    kept, count = [], 0
    for each in recordings:
        kept.append(each)
        count += _passing(each, context).sum()
        if count >= (context.config.episodes or np.inf):
            break
    return kept


def choose_episodes(recording: Recording, context: Context) -> np.recarray:
    config, passing = context.config, _passing(recording, context)
    filters = " that pass demos.min_return and demos.only_successful" * (not passing.all())
    if passing.sum() < (config.episodes or 1):
        asked = f"demos.episodes={config.episodes}, but " * bool(config.episodes)
        has = f"{config.path or 'the data'} has only {passing.sum()} episodes{filters}"
        raise InputError(f"{asked}{has}. Ask for less.")
    if filters:
        context.decide(
            f"{(~passing).sum()} episodes are left out", f"there are only {passing.sum()}{filters}"
        )
    return recording.episodes[passing][: config.episodes]


def _passing(recording: Recording, context: Context) -> np.ndarray:
    config, episodes, least = context.config, recording.episodes, context.config.min_return
    if not episodes.known.all() and (
        config.episodes or config.only_successful or least is not None
    ):
        raise InputError(
            f"{recording.where} does not mark where its episodes end, so none can be chosen by "
            "demos.episodes, min_return or only_successful. Add 'terminals' and 'timeouts'."
        )
    if least is not None and "rewards" not in recording.fields:
        raise InputError(f"demos.min_return needs rewards. Add them to {recording.where}.")
    return episodes.success & (least is None or (episodes.total >= least) & episodes.finished)


def join(recordings: list[Recording], context: Context) -> Recording:
    """One recording. To save memory, the others give up their fields."""
    first, rows, frames = recordings[0], 0, 0
    paired = any(parts_of(each.fields, "next_observations") for each in recordings)
    for each in recordings:
        e, steps = each.episodes, each.episodes.length.sum()
        if paired and not parts_of(each.fields, "next_observations"):
            now = _ranges(e.frame, e.length, 1)
            for name in [name for name in each.fields if name.startswith("observations")]:
                each.fields[f"next_{name}"] = each.fields[name].rows(
                    np.minimum(now + 1, count_rows(each.fields) - 1)
                )
            each.fields |= {
                n: f.rows(now) for n, f in each.fields.items() if n.startswith("observations")
            }
            e.frame = e.start
        e.start, e.frame = e.start + rows, e.frame + frames
        rows, frames = rows + steps, frames + count_rows(each.fields)
    fields = {}
    for name in dict.fromkeys(name for each in recordings for name in each.fields):
        if lacking := next((each for each in recordings if name not in each.fields), None):
            context.warn(f"{lacking.where} has no {name}, so no episode's are used.")
        else:
            fields[name] = _joined([each.fields.pop(name) for each in recordings])
    episodes = np.concatenate([each.episodes for each in recordings]).view(np.recarray)
    unused = list(dict.fromkeys(name for each in recordings for name in each.unused))
    return replace(first, fields=fields, episodes=episodes, unused=unused)


def _joined(parts: list[Field]) -> Field:
    first, ends, places = (
        parts[0],
        np.cumsum([*map(len, parts)]),
        [(p.where, p.place, len(p)) for p in parts],
    )
    for part in (part for part in parts if part.values[0].size != first.values[0].size):
        raise part.error(f"has rows unlike those of {first.where}. Keep each environment's apart.")

    def place(row: int) -> str:
        where, within, length = places[at := np.searchsorted(ends, row, "right")]
        return f"{within(row - ends[at] + length)} of {where}"

    if len(parts) == 1:
        return first
    values = [part.values.reshape(-1, *first.values.shape[1:]) for part in parts]
    return replace(first, values=np.concatenate(values), place=place)


def select(recording: Recording, subsample: int, seed: int, task: Task) -> Demonstrations:
    """Every `subsample`th transition of each episode, from a recording that fits `task`."""
    e, fields, space = recording.episodes, recording.fields, task.action_space
    # An episode shorter than the stride still gives one transition.
    offsets = np.random.default_rng(seed).integers(np.minimum(subsample, e.length))
    counts = (e.length - offsets - 1) // subsample + 1
    kept_end = offsets + (counts - 1) * subsample == e.length - 1
    last, total = (counts.cumsum() - 1)[kept_end], counts.sum()  # the kept rows that end an episode
    terminals, timeouts, has_next = (
        np.zeros(total, bool),
        np.zeros(total, bool),
        e.known.repeat(counts),
    )
    terminals[last], timeouts[last] = e.terminated[kept_end], ~e.terminated[kept_end]
    has_next[last] = e.has_final[kept_end]

    whole = total == e.start[-1] + e.length[-1]  # the usual case copies nothing
    rows = slice(total) if whole else _ranges(e.start + offsets, counts, subsample)
    actions = fields["actions"].values[rows] if "actions" in fields else None
    if actions is not None and isinstance(space, spaces.Box):
        # The learner's actions never leave the bounds, so one that does would give the expert away.
        low, high = space.low.astype(actions.dtype), space.high.astype(actions.dtype)
        least, most = fields["actions"].extremes
        actions = actions.clip(low, high) if (least < low).any() or (most > high).any() else actions
    rewards = (
        fields["rewards"].scalars()[rows].astype(np.float32, copy=False)
        if "rewards" in fields
        else None
    )
    now = None
    if not parts_of(fields, "next_observations"):
        now, rows = _ranges(e.frame + offsets, counts, subsample), slice(None)
        if total < count_rows(fields) / 2:
            rows = np.union1d(now, now + has_next)
            now = np.searchsorted(rows, now)
    frames = {
        name: fields.pop(name).values[rows] for name in list(fields) if "observations" in name
    }
    returns = finished_returns(recording)
    return Demonstrations(
        *(frames, now, has_next, actions, rewards, terminals, timeouts),
        episodes=len(e),
        return_mean=float(returns.mean()) if len(returns) else None,
        termination_rate=float(e.terminated.sum() / e.length.sum()),
    )


def finished_returns(recording: Recording) -> np.ndarray:
    return recording.episodes.total[recording.episodes.finished & ("rewards" in recording.fields)]


def _ranges(starts: np.ndarray, counts: np.ndarray, stride: int) -> np.ndarray:
    """Each start with its count of rows, `stride` apart, one range after another."""
    steps = np.full(counts.sum(), stride)
    steps[counts.cumsum() - counts] = starts - np.r_[0, (starts + (counts - 1) * stride)[:-1]]
    return steps.cumsum(out=steps)
