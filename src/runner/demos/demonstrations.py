"""The one type that every reader ends in."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runner.envs.task import Observations

OBSERVED = ("observations", "next_observations")


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """N checked transitions, in the environment's own layout and units."""

    # By name, as in `arrays`. With `rows`, each observation is held once: a transition's is
    # frames[rows], and its successor is the frame after that.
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

    def __len__(self) -> int:
        return len(self.terminals)

    @property
    def observations(self) -> Observations:
        return self.take("observations", slice(None))

    @property
    def next_observations(self) -> Observations:
        return self.take("next_observations", slice(None))

    def locate(
        self, field: str, chosen: np.ndarray | slice
    ) -> tuple[Observations, np.ndarray | slice]:
        """The frames of `observations` or `next_observations`, and the chosen transitions' rows."""
        if self.rows is not None:
            field, chosen = (
                OBSERVED[0],
                self.rows[chosen] + (self.has_next[chosen] & (field != OBSERVED[0])),
            )
        parts = {n.partition("/")[2]: v for n, v in self.frames.items() if n.startswith(field)}
        return parts.get("", parts), chosen

    def take(self, field: str, chosen: np.ndarray | slice) -> Observations:
        frames, rows = self.locate(field, chosen)
        return {k: v[rows] for k, v in frames.items()} if isinstance(frames, dict) else frames[rows]

    def arrays(self, chosen: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        """Every array by name; a Dict observation's are named `observations/KEY`."""
        names = ("has_next", "actions", "rewards", "terminals", "timeouts")
        others = flatten({name: getattr(self, name) for name in names})
        observed = flatten({field: self.take(field, chosen) for field in OBSERVED})
        return observed | {name: array[chosen] for name, array in others.items()}

    @property
    def nbytes(self) -> int:
        return len(self) * sum(array.nbytes for array in self.arrays(slice(1)).values())

    def sha256(self) -> str:
        """A digest of the transitions, whatever file or format they came from.

        Resumes compare it with the one in their checkpoint, so it must never change: by sorted
        name, a line `NAME DTYPE SHAPE`, then the values, little-endian and in C order.
        """
        digest, step = hashlib.sha256(), 1 + 2**21 * len(self) // self.nbytes
        for name, first in sorted(self.arrays(slice(1)).items()):
            kept = self.has_next | (not name.startswith("next_observations"))
            shape = "x".join(map(str, (kept.sum(), *first.shape[1:])))
            digest.update(f"{name} {first.dtype.name} {shape}\n".encode())
            for rows in (slice(start, start + step) for start in range(0, len(self), step)):
                array = self.arrays(rows)[name][kept[rows]]
                digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
        return digest.hexdigest()


def flatten(fields: Mapping[str, object]) -> dict[str, np.ndarray]:
    """One array a name: a dict's arrays become `FIELD/KEY`, and what is no array is left out."""
    flat: dict[str, np.ndarray] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            flat |= {f"{name}/{key}": array for key, array in value.items()}
        elif isinstance(value, np.ndarray):
            flat[name] = value
    return flat
