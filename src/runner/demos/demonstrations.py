"""The one type that every reader ends in, and the flat npz that `record` writes."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from runner.envs.pool import Step
from runner.envs.spaces import Observations, parts_by_key
from runner.envs.window import Window
from runner.envs.windowed import windows_of
from runner.errors import InputError
from runner.runs.record import FORMAT_VERSION
from runner.system.memory import available_memory, format_bytes

_BY_ROW = "has_next", "actions", "rewards", "terminals", "timeouts"


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """N checked transitions, in the environment's own layout and units."""

    # The observations, named as in `arrays`. With `rows` there are no next ones: a transition's
    # observation is frames[rows], and its successor is the frame after that.
    frames: dict[str, np.ndarray]
    rows: np.ndarray | None
    has_next: np.ndarray  # bool (N,); where false, next_observations holds filler
    actions: np.ndarray | None
    rewards: np.ndarray | None  # float32 (N,)
    terminals: np.ndarray  # bool (N,): the task ended, so nothing follows
    timeouts: np.ndarray  # bool (N,): the episode was cut off; never true with terminals
    # These describe the chosen episodes whole, before subsampling.
    episodes: int
    return_mean: float | None
    termination_rate: float
    episode_length: float | None = None  # None if the file does not say where episodes end
    success_rate: float | None = None
    longest: int | None = None  # the steps of the longest episode that has a return,
    timed_out: bool = False  # and whether a limit ended that one
    data_sha256: str | None = None  # if they are subsampled: the hash that they have under seed 0
    lengths: np.ndarray | None = None  # how many of the transitions each episode has
    # If they are subsampled, and that was asked for: all of them, and the rows that are kept.
    whole: "tuple[Demonstrations, np.ndarray] | None" = None

    observations = property(lambda self: self.take("observations"))
    next_observations = property(lambda self: self.take("next_observations"))

    @property
    def terminated_share(self) -> float | None:
        return self.episode_length and round(self.termination_rate * self.episode_length, 9)

    def __len__(self) -> int:
        return len(self.terminals)

    def locate(self, field: str, chosen: Any) -> tuple[Observations, Any]:
        """The frames of `observations` or `next_observations`, and the chosen transitions' rows."""
        if self.rows is not None:
            chosen = self.rows[chosen] + (field != "observations" and self.has_next[chosen])
            field = "observations"
        parts = {n.partition("/")[2]: v for n, v in self.frames.items() if n.startswith(field)}
        return parts.get("", parts), chosen

    def take(self, field: str, chosen: Any = ...) -> Observations:
        frames, rows = self.locate(field, chosen)
        return {k: v[rows] for k, v in frames.items()} if isinstance(frames, dict) else frames[rows]

    def arrays(self, chosen: Any = ...) -> dict[str, np.ndarray]:
        """Every array by name; a Dict observation's are named `observations/KEY`."""
        own = {n: v[chosen] for n in _BY_ROW if (v := getattr(self, n)) is not None}
        return _flat(own | {n: self.take(n, chosen) for n in ("observations", "next_observations")})

    @property
    def nbytes(self) -> int:
        return len(self) * sum(array.nbytes for array in self.arrays([0]).values())

    def sha256(self) -> str:
        """A digest of the transitions, whatever file or format they came from.

        Resumes compare it with the one in their checkpoint, so it must never change: by sorted
        name, a line `NAME DTYPE SHAPE`, then the values, little-endian and in C order.
        """
        digest, step = hashlib.sha256(), 1 + 2**21 * len(self) // self.nbytes
        for name, first in sorted(self.arrays([0]).items()):
            kept = self.has_next | (not name.startswith("next_observations"))
            shape = "x".join(map(str, (kept.sum(), *first.shape[1:])))
            digest.update(f"{name} {first.dtype.name} {shape}\n".encode())
            for rows in (slice(start, start + step) for start in range(0, len(self), step)):
                array = self.arrays(rows)[name][kept[rows]]
                digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
        return digest.hexdigest()

    def episode_digests(self) -> list[str]:
        """One for each whole episode, whatever its place among the others."""
        each, digests = self.whole[0] if self.whole else self, []
        assert each.lengths is not None
        step = 1 + 2**21 * len(each) // each.nbytes
        for end, length in zip(each.lengths.cumsum().tolist(), each.lengths.tolist(), strict=True):
            digest = hashlib.sha256()
            for start in range(end - length, end, step):
                rows = slice(start, min(start + step, end))
                parts = parts_by_key(each.take("observations", rows))
                actions = [] if each.actions is None else [each.actions[rows]]
                for array in (*(parts[key] for key in sorted(parts)), *actions):
                    digest.update(array.tobytes())
            digests.append(digest.hexdigest()[:16])
        return digests


def windowed(demos: Demonstrations, window: Window | None) -> Demonstrations:
    """With a transition for every step that a chunk could begin at."""
    if window is None:
        return demos
    if demos.episode_length is None:
        raise InputError(
            "policy.history and policy.chunk need to know where the demonstrations' episodes end, "
            "and the data does not say. Add 'terminals' and 'timeouts' to it."
        )
    needed, free = 3 * demos.nbytes * window.history, available_memory()  # with working copies
    if needed > free:
        raise InputError(
            f"With policy.history={window.history}, the demonstrations need "
            f"{format_bytes(needed)}, and the free memory is {format_bytes(free)}. Lower it, or "
            "set demos.episodes."
        )
    each, rows = demos.whole or (demos, ...)
    assert each.lengths is not None
    actions, space = each.actions, window.action_space
    if actions is None:
        actions = np.zeros((len(each), *(space.shape or ())), space.dtype)
    flags = each.terminals, each.terminals | each.timeouts
    steps = Step(each.observations, actions, each.next_observations, np.empty(0), *flags)
    steps, last = windows_of(steps, each.lengths, window, rows)
    observed = {"observations": steps.observations, "next_observations": steps.next_observations}
    return replace(
        demos,
        frames=_flat(observed),
        rows=None,
        has_next=each.has_next[last],
        actions=None if each.actions is None else steps.actions,
        rewards=None,
        terminals=steps.terminated,
        timeouts=each.timeouts[last],
        termination_rate=float(each.terminals.sum() / np.ceil(each.lengths / window.chunk).sum()),
        episode_length=demos.episode_length / window.chunk,
    )


def save(path: Path, **fields: Observations) -> None:
    """Write `fields`, one row a transition."""
    with path.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **_flat(fields))


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    parts = {name: v if isinstance(v, dict) else {"": v} for name, v in fields.items()}
    return {f"{n}/{key}".rstrip("/"): array for n in parts for key, array in parts[n].items()}
