"""Choosing episodes and transitions, and joining recordings into demonstrations."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from runner.demos.demonstrations import Demonstrations
from runner.demos.interpret.fields import parts_of
from runner.demos.interpret.recording import Recording
from runner.envs.task import Observations, Task


@dataclass(frozen=True)
class Episodes:
    """The chosen episodes of all the recordings: one item an episode in each array."""

    lengths: np.ndarray
    terminated: np.ndarray
    finished: np.ndarray
    returns: np.ndarray | None

    @classmethod
    def first(cls, count: int | None, recordings: list[Recording]) -> "Episodes":
        found = [recording.boundaries for recording in recordings]
        rewarded = all("rewards" in recording.fields for recording in recordings)
        return cls(
            np.concatenate([each.lengths for each in found])[:count],
            np.concatenate([each.terminated for each in found])[:count],
            np.concatenate([each.finished for each in found])[:count],
            np.concatenate([_returns(each) for each in recordings])[:count] if rewarded else None,
        )

    @property
    def finished_returns(self) -> np.ndarray | None:
        if self.returns is None or not self.finished.any():
            return None
        return self.returns[self.finished]


def select(
    recordings: list[Recording], episodes: Episodes, subsample: int, seed: int, task: Task
) -> Demonstrations:
    """Every `subsample`th transition of `episodes`, from recordings that fit `task`.

    To save memory, the recordings give up their observations.
    """
    # An episode shorter than the stride still gives one transition.
    offsets = np.random.default_rng(seed).integers(np.minimum(subsample, episodes.lengths))
    pieces, done = [], 0
    for recording in recordings:
        own = offsets[done : done + len(recording.boundaries.lengths)]
        pieces.append(_transitions(recording, own, subsample))
        done += len(own)
    arrays = {
        name: np.concatenate([piece[name] for piece in pieces]) if len(pieces) > 1 else array
        for name, array in pieces[0].items()
        if all(name in piece for piece in pieces)
    }
    actions, space = arrays.get("actions"), task.action_space
    if actions is not None and isinstance(space, spaces.Box):
        # The learner's actions never leave the bounds, so one that does would give the expert away.
        low, high = space.low.astype(actions.dtype), space.high.astype(actions.dtype)
        extremes = [recording.fields["actions"].extremes for recording in recordings]
        if any((least < low).any() or (most > high).any() for least, most in extremes):
            actions = actions.clip(low, high)
    returns = episodes.finished_returns
    return Demonstrations(
        observations=_observations(arrays, "observations", task),
        next_observations=_observations(arrays, "next_observations", task),
        has_next=arrays["has_next"],
        actions=actions,
        rewards=arrays.get("rewards"),
        terminals=arrays["terminals"],
        timeouts=arrays["timeouts"],
        episodes=len(episodes.lengths),
        return_mean=None if returns is None else float(returns.mean()),
        termination_rate=float(episodes.terminated.sum() / episodes.lengths.sum()),
    )


def _returns(recording: Recording) -> np.ndarray:
    lengths = recording.boundaries.lengths
    rewards = recording.fields["rewards"].scalars()
    return np.add.reduceat(rewards, lengths.cumsum() - lengths, dtype=np.float64)


def _transitions(recording: Recording, offsets: np.ndarray, stride: int) -> dict[str, np.ndarray]:
    """The chosen rows of the recording's first `len(offsets)` episodes."""
    boundaries, chosen = recording.boundaries, len(offsets)
    lengths = boundaries.lengths[:chosen]
    ends = lengths.cumsum()
    counts = (lengths - offsets - 1) // stride + 1
    total = int(counts.sum())

    rows: slice | np.ndarray = slice(None)  # the usual case copies nothing
    if total != boundaries.lengths.sum():
        within = np.arange(total) - np.repeat(counts.cumsum() - counts, counts)
        rows = np.repeat(ends - lengths + offsets, counts) + within * stride
    kept_end = offsets + (counts - 1) * stride == lengths - 1
    last = (counts.cumsum() - 1)[kept_end]  # the kept rows that end an episode

    arrays = {name: np.zeros(total, bool) for name in ("terminals", "timeouts")}
    arrays["terminals"][last] = boundaries.terminated[:chosen][kept_end]
    arrays["timeouts"][last] = ~arrays["terminals"][last]
    arrays["has_next"] = np.ones(total, bool)
    if "actions" in recording.fields:
        arrays["actions"] = recording.fields["actions"].values[rows]
    if "rewards" in recording.fields:
        rewards = recording.fields["rewards"].scalars()
        arrays["rewards"] = np.ascontiguousarray(rewards[rows], np.float32)

    observed = [name for name in recording.fields if "observations" in name]
    if parts_of(recording.fields, "next_observations"):
        return arrays | {name: recording.fields[name].values[rows] for name in observed}

    if not recording.has_finals:
        arrays["has_next"][last] = False
    arrays["has_next"] &= boundaries.known
    for name in observed:
        values = recording.fields.pop(name).values
        if not isinstance(rows, slice):
            now = rows + np.repeat(np.arange(chosen), counts) if recording.has_finals else rows
            arrays[name], arrays[f"next_{name}"] = values[now], values[now + arrays["has_next"]]
            continue
        # Index arrays would outweigh narrow rows, so these are copied by slices. The file's
        # array is let go of before the next observations are made.
        finals = values[last + np.arange(1, chosen + 1) if recording.has_finals else last]
        if recording.has_finals:
            starts = (ends - lengths + np.arange(chosen)).tolist()
            spans = zip(starts, lengths.tolist(), strict=True)
            values = np.concatenate([values[start : start + length] for start, length in spans])
        arrays[name] = values[:total]
        arrays[f"next_{name}"] = np.roll(arrays[name], -1, axis=0)
        arrays[f"next_{name}"][last] = finals
    return arrays


def _observations(arrays: dict[str, np.ndarray], field: str, task: Task) -> Observations:
    if isinstance(task.observation_space, spaces.Dict):
        return {key: arrays[f"{field}/{key}"] for key in task.observation_space.spaces}
    return arrays[field]
