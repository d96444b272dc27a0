"""Choosing episodes, joining their recordings, and choosing transitions."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from runner.demos.context import Context
from runner.demos.demonstrations import Demonstrations
from runner.demos.interpret.fields import Field, count_rows, parts_of
from runner.demos.interpret.recording import Recording
from runner.envs.task import Task
from runner.errors import InputError


def choose_episodes(recording: Recording, context: Context) -> np.recarray:
    config, kept = context.config, passing(recording, context)
    filters = " that pass demos.min_return and demos.only_successful" * (not kept.all())
    has = f"{config.path or 'the data'} has only {kept.sum()} episodes{filters}"
    if kept.sum() < (config.episodes or 1):
        asked = f"demos.episodes={config.episodes}, but " * bool(config.episodes)
        raise InputError(f"{asked}{has}. Ask for less.")
    if filters:
        context.decide(f"{(~kept).sum()} episodes are left out", has)
    return recording.episodes[kept][: config.episodes]


def passing(recording: Recording, context: Context) -> np.ndarray:
    config, e, least = context.config, recording.episodes, context.config.min_return
    if not e.known.all() and (config.episodes or config.only_successful or least is not None):
        raise InputError(
            f"{recording.where} does not mark where its episodes end, so none can be chosen by "
            "demos.episodes, min_return or only_successful. Add 'terminals' and 'timeouts'."
        )
    if least is not None and "rewards" not in recording.fields:
        raise InputError(f"demos.min_return needs rewards. Add them to {recording.where}.")
    if config.only_successful and np.isnan(e.success).any():
        raise InputError(
            f"{recording.where} has no flag of success, or several, and demos.only_successful "
            "needs one. Name it with demos.keys.successes=NAME, or use demos.min_return."
        )
    reached = e.reached | (not config.only_successful)
    return reached & (least is None or (e.total >= least) & e.finished)


def join(recordings: list[Recording], context: Context) -> Recording:
    """One recording. To save memory, the others give up their fields."""
    rows = frames = 0
    paired = any(parts_of(each.fields, "next_observations") for each in recordings)
    for e, own in ((each.episodes, each.fields) for each in recordings):
        if paired and not parts_of(own, "next_observations"):
            now, e.frame = _ranges(e.frame, e.length, 1), e.start
            for name, field in [item for item in own.items() if item[0].startswith("obs")]:
                own[name], own[f"next_{name}"] = field.rows(now), field.rows((now + 1) % len(field))
        e.start, e.frame = e.start + rows, e.frame + frames
        rows, frames = rows + e.length.sum(), frames + count_rows(own)
    fields = {}
    for name in dict.fromkeys(name for each in recordings for name in each.fields):
        if lacking := next((each for each in recordings if name not in each.fields), None):
            context.warn(f"{lacking.where} has no {name}, so no episode's are used.")
        else:
            fields[name] = _joined(*(each.fields.pop(name) for each in recordings))
    episodes = np.concatenate([each.episodes for each in recordings]).view(np.recarray)
    unused = list(dict.fromkeys(name for each in recordings for name in each.unused))
    return replace(recordings[0], fields=fields, episodes=episodes, unused=unused)


def _joined(first: Field, *others: Field) -> Field:
    for part in (part for part in others if part.values[0].size != first.values[0].size):
        raise part.error(f"has rows unlike those of {first.where}. Keep each environment's apart.")
    values = [part.values.reshape(-1, *first.values.shape[1:]) for part in (first, *others)]
    place = "row {} of this and the later ones".format
    return replace(first, values=np.concatenate(values), place=place) if others else first


def select(recording: Recording, subsample: int, seed: int, task: Task) -> Demonstrations:
    """Every `subsample`th transition of each episode, from a recording that fits `task`."""
    e, fields, space = recording.episodes, recording.fields, task.action_space
    offsets, counts = _kept(e.length, subsample, seed)
    kept_end = offsets + (counts - 1) * subsample == e.length - 1
    last, total = (counts.cumsum() - 1)[kept_end], counts.sum()  # the kept rows that end an episode
    (terminals, timeouts), has_next = np.zeros((2, total), bool), e.known.repeat(counts)
    terminals[last], timeouts[last] = e.terminated[kept_end], ~e.terminated[kept_end]
    has_next[last] = e.has_final[kept_end]

    whole = total == e.start[-1] + e.length[-1]  # the usual case copies nothing
    rows = slice(total) if whole else _ranges(e.start + offsets, counts, subsample)
    steps = {name: fields[name].values[rows] for name in ("actions", "rewards") if name in fields}
    if (actions := steps.get("actions")) is not None and isinstance(space, spaces.Box):
        # The learner's actions never leave the bounds, so one that does would give the expert away.
        low, high = space.low.astype(actions.dtype), space.high.astype(actions.dtype)
        least, most = fields["actions"].extremes
        actions = actions.clip(low, high) if (least < low).any() or (most > high).any() else actions
    rewards = np.asarray(steps["rewards"], np.float32).ravel() if "rewards" in steps else None
    now = None
    if not parts_of(fields, "next_observations"):
        now, rows = _ranges(e.frame + offsets, counts, subsample), slice(None)
        if total < count_rows(fields) / 2:
            rows = np.union1d(now, now + has_next)
            now = np.searchsorted(rows, now)
    frames = {n: fields.pop(n).values[rows] for n in list(fields) if n not in steps}
    longest = e[np.argmax(e.length * e.finished)]
    return Demonstrations(
        *(frames, now, has_next, actions, rewards, terminals, timeouts),
        episodes=len(e),
        return_mean=over_finished(e, "total"),
        termination_rate=float(e.terminated.sum() / e.length.sum()),
        episode_length=float(e.length.mean()) if e.known.all() else None,
        success_rate=over_finished(e, "success"),
        longest=int(longest.length),
        timed_out=not (longest.terminated or longest.unexplained),
        lengths=counts,
    )


def kept_rows(lengths: np.ndarray, subsample: int, seed: int) -> np.ndarray:
    """Those that `select` takes, of all these episodes' transitions."""
    offsets, counts = _kept(lengths, subsample, seed)
    return _ranges(lengths.cumsum() - lengths + offsets, counts, subsample)


def _kept(lengths: np.ndarray, subsample: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's first, and their number. One that is shorter than the stride gives one."""
    offsets = np.random.default_rng(seed).integers(np.minimum(subsample, lengths))
    return offsets, (lengths - offsets - 1) // subsample + 1


def over_finished(episodes: np.recarray, column: str, figure: str = "mean") -> float | None:
    """A figure of the finished episodes, or None if an episode lacks the value.

    If the others have half of the steps, the finished ones are the short ones, and no fair sample.
    """
    fair = episodes.length[episodes.finished].sum() > episodes.length.sum() / 2
    values = episodes[column][episodes.finished & fair & ~np.isnan(episodes[column]).any()]
    return float(getattr(values, figure)()) if len(values) else None


def _ranges(starts: np.ndarray, counts: np.ndarray, stride: int) -> np.ndarray:
    """Each start with its count of rows, `stride` apart, one range after another."""
    steps = np.full(counts.sum(), stride)
    steps[counts.cumsum() - counts] = starts - np.r_[0, (starts + (counts - 1) * stride)[:-1]]
    return steps.cumsum(out=steps)
