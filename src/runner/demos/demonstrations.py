"""The one type that every reader ends in."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from runner.envs.task import Observations


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """N checked transitions, in the environment's own layout and units."""

    observations: Observations
    next_observations: Observations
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

    def arrays(self) -> dict[str, np.ndarray]:
        """Every array by name; a Dict observation's are named `observations/KEY`."""
        return flatten(vars(self))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def sha256(self) -> str:
        """A digest of the transitions, whatever file or format they came from.

        Resumes compare it with the one in their checkpoint, so it must never change: by sorted
        name, a line `NAME DTYPE SHAPE`, then the values, little-endian and in C order.
        """
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays().items()):
            if name.startswith("next_observations") and not self.has_next.all():
                array = array[self.has_next]
            shape = "x".join(map(str, array.shape))
            digest.update(f"{name} {array.dtype.name} {shape}\n".encode())
            digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().data)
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
