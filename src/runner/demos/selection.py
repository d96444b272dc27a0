"""Choosing episodes and transitions, and joining recordings into demonstrations."""

from collections.abc import Iterable

import numpy as np
from gymnasium import spaces

from runner.demos.context import Context
from runner.demos.demonstrations import Demonstrations
from runner.demos.interpret.ends import Ends
from runner.demos.interpret.fields import parts_of
from runner.demos.interpret.recording import Recording
from runner.envs.task import Task
from runner.errors import InputError


def choose_episodes(recordings: Iterable[Recording], context: Context) -> list[Recording]:
    """The first `demos.episodes` that pass the filters. Later recordings are not read."""
    config, kept, count, failed = context.config, [], 0, 0
    filters = f"demos.min_return={config.min_return} " * (config.min_return is not None)
    filters += "demos.only_successful=true " * config.only_successful
    for each in recordings:
        if not each.ends.known and (filters or config.episodes):
            raise InputError(
                f"{each.where} does not mark where its episodes end, so {filters or 'demos.episodes '}"
                "cannot choose among them. Add 'terminals' and 'timeouts', or leave that out."
            )
        if config.min_return is not None:
            if "rewards" not in each.fields:
                raise InputError(
                    f"{each.where} has no rewards, which demos.min_return needs. Name them with demos.keys.rewards=NAME."
                )
            each.chosen &= (each.returns >= config.min_return) & each.ends.finished
        if config.only_successful:
            each.chosen &= _successes(each)
        failed += int((~each.chosen).sum())
        each.chosen &= count + each.chosen.cumsum() <= (config.episodes or np.inf)
        count += int(each.chosen.sum())
        kept += [each] * bool(each.chosen.any())
        if count == config.episodes:
            break
    if count < (config.episodes or 1):
        asked = f"demos.episodes={config.episodes}, but " if config.episodes else ""
        raise InputError(
            f"{asked}{config.path or 'the data'} has only {count} episodes"
            f"{f' that pass {filters}' * bool(filters)}. Ask for less."
        )
    if filters:
        context.decide(f"{failed} episodes are left out", f"of {filters.strip()}")
    return kept


def _successes(recording: Recording) -> np.ndarray:
    """Whether the flag, which is one an episode, a step or an observation, is ever set."""
    flag, lengths = recording.successes, recording.ends.lengths
    for sizes in (lengths, lengths + 1, np.ones_like(lengths)):
        if flag and len(flag) == sizes.sum():
            return np.logical_or.reduceat(flag.flags(), sizes.cumsum() - sizes)
    raise InputError(
        f"{recording.where} has no flag of success for each step or episode, which "
        "demos.only_successful needs. Name one with demos.keys.successes=NAME, such as the flag "
        "of termination, or use demos.min_return."
    )


def chosen_episodes(recordings: list[Recording]) -> tuple[Ends, np.ndarray | None]:
    """Their ends, and the returns of those that are finished."""
    chosen = np.concatenate([each.chosen for each in recordings])
    arrays = [(each.ends.lengths, each.ends.terminated, each.ends.finished) for each in recordings]
    lengths, terminated, finished = (np.concatenate(a)[chosen] for a in zip(*arrays, strict=True))
    ends = Ends(lengths, terminated, finished, all(each.ends.known for each in recordings))
    if not finished.any() or not all("rewards" in each.fields for each in recordings):
        return ends, None
    return ends, np.concatenate([each.returns for each in recordings])[chosen][finished]


def select(recordings: list[Recording], subsample: int, seed: int, task: Task) -> Demonstrations:
    """Every `subsample`th transition of the chosen episodes, from recordings that fit `task`.

    To save memory, the recordings give up their observations.
    """
    ends, returns = chosen_episodes(recordings)
    # An episode shorter than the stride still gives one transition.
    offsets = np.random.default_rng(seed).integers(np.minimum(subsample, ends.lengths))
    split = np.split(offsets, np.cumsum([each.chosen.sum() for each in recordings])[:-1])
    paired = any(parts_of(each.fields, "next_observations") for each in recordings)
    pieces = [
        _transitions(r, own, subsample, paired) for r, own in zip(recordings, split, strict=True)
    ]
    frames, before = [name for name in pieces[0] if "observations" in name], 0
    for piece in pieces if not paired else ():
        piece["rows"] += before
        before += len(piece[frames[0]])
    shared = [name for name in pieces[0] if all(name in piece for piece in pieces)]
    arrays = {
        name: np.concatenate([p.pop(name) for p in pieces]) if pieces[1:] else pieces[0][name]
        for name in shared
    }
    actions, space = arrays.get("actions"), task.action_space
    if actions is not None and isinstance(space, spaces.Box):
        # The learner's actions never leave the bounds, so one that does would give the expert away.
        low, high = space.low.astype(actions.dtype), space.high.astype(actions.dtype)
        extremes = [recording.fields["actions"].extremes for recording in recordings]
        if any((least < low).any() or (most > high).any() for least, most in extremes):
            actions = actions.clip(low, high)
    return Demonstrations(
        frames={name: arrays[name] for name in frames},
        rows=arrays.get("rows"),
        has_next=arrays["has_next"],
        actions=actions,
        rewards=arrays.get("rewards"),
        terminals=arrays["terminals"],
        timeouts=arrays["timeouts"],
        episodes=len(ends.lengths),
        return_mean=None if returns is None else float(returns.mean()),
        termination_rate=float(ends.terminated.sum() / ends.lengths.sum()),
    )


def _transitions(
    recording: Recording, offsets: np.ndarray, stride: int, paired: bool
) -> dict[str, np.ndarray]:
    """Unless they must be `paired` with next observations, frames come with their `rows`."""
    ends, chosen, fields = recording.ends, recording.chosen, recording.fields
    lengths, starts = ends.lengths[chosen], recording.starts[chosen] + offsets
    counts = (lengths - offsets - 1) // stride + 1
    whole = counts.sum() == ends.lengths.sum()  # the usual case copies nothing
    rows = slice(None) if whole else _ranges(starts, counts, stride)
    kept_end = offsets + (counts - 1) * stride == lengths - 1
    last = (counts.cumsum() - 1)[kept_end]  # the kept rows that end an episode

    arrays = {name: np.zeros(counts.sum(), bool) for name in ("terminals", "timeouts")}
    arrays["terminals"][last] = ends.terminated[chosen][kept_end]
    arrays["timeouts"][last] = ~arrays["terminals"][last]
    arrays["has_next"] = has_next = np.full(counts.sum(), ends.known)
    has_next[last] = recording.has_final[chosen][kept_end]
    if "actions" in fields:
        arrays["actions"] = fields["actions"].values[rows]
    if "rewards" in fields:
        arrays["rewards"] = np.ascontiguousarray(fields["rewards"].scalars()[rows], np.float32)
    observed = [name for name in fields if "observations" in name]
    if parts_of(fields, "next_observations"):
        return arrays | {name: fields.pop(name).values[rows] for name in observed}

    now = _ranges(starts + np.flatnonzero(chosen) * recording.extra_row, counts, stride)
    if not whole:
        rows = np.union1d(now, now + has_next)
        now = np.searchsorted(rows, now)
    frames = {name: fields.pop(name).values[rows] for name in observed}
    if not paired:
        return arrays | frames | {"rows": now}
    arrays |= {name: values[now] for name, values in frames.items()}
    return arrays | {f"next_{name}": values[now + has_next] for name, values in frames.items()}


def _ranges(starts: np.ndarray, counts: np.ndarray, stride: int) -> np.ndarray:
    """Each start with its count of rows, `stride` apart, one range after another."""
    steps = np.full(counts.sum(), stride)
    steps[counts.cumsum() - counts] = starts - np.r_[0, (starts + (counts - 1) * stride)[:-1]]
    return steps.cumsum(out=steps)
