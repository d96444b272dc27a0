"""The demonstrations on the device, without their rewards."""

import copy
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from runner.data.buffer import Buffer
from runner.data.encoder import Encoder
from runner.data.transitions import Obs, Transitions
from runner.demos import Demonstrations
from runner.devices.transfer import to_device
from runner.envs.pool import Step
from runner.envs.spaces import Observations, as_chw, parts_by_key
from runner.errors import InputError
from runner.kernels.constants import TAIL

_BYTES_AT_A_TIME = 2**22


@dataclass(frozen=True)
class Expert:
    buffer: Buffer
    with_successor: Transitions  # those whose next observation is known, or that terminate
    termination_rate: float  # terminations for each transition, before any subsampling
    episode_length: float | None  # their mean, if the demonstrations say where episodes end
    order: np.ndarray  # the demonstrations' row for each of the buffer's

    @classmethod
    def of(cls, demos: Demonstrations, encoder: Encoder, needs_next: bool) -> "Expert":
        replayable = demos.has_next | (demos.terminals & (not needs_next))
        whole = np.flatnonzero(replayable)
        usable = whole if needs_next else np.append(whole, np.flatnonzero(~replayable))
        if not len(usable):
            raise InputError(
                "This algorithm learns from pairs of successive observations, and no row of the "
                "demonstrations has its successor. Add next_observations, or use longer episodes."
            )
        buffer = _ExpertBuffer(demos, encoder, usable)
        rates = demos.termination_rate, demos.episode_length
        return cls(buffer, buffer.storage[: len(whole)], *rates, usable)


class _ExpertBuffer(Buffer):
    """Vectors are encoded as in any buffer. Images stay as the demonstrations hold them."""

    def __init__(self, demos: Demonstrations, encoder: Encoder, usable: np.ndarray) -> None:
        codec, space = encoder.observations, encoder.actions.space
        vectors = replace(encoder, observations=copy.copy(codec))
        vectors.observations.image_shapes = {}
        remedy = "Set demos.episodes or demos.subsample."
        vectors.check_room(len(usable), "The demonstrations' table", remedy)
        super().__init__(vectors, len(usable))
        at_a_time = 1 + _BYTES_AT_A_TIME * len(demos) // demos.nbytes
        for first in range(0, len(usable), at_a_time):
            rows = usable[first : first + at_a_time]
            no_actions = np.zeros((len(rows), *(space.shape or ())), space.dtype)
            step = Step(
                demos.take("observations", rows),
                no_actions if demos.actions is None else demos.actions[rows],
                demos.take("next_observations", rows),
                np.zeros(len(rows)),
                demos.terminals[rows],
                demos.terminals[rows] | demos.timeouts[rows],
            )
            self.add(step)
        self.encoder = encoder
        if codec.image_shapes:
            frames, now = demos.locate("observations", usable)
            next_frames, then = demos.locate("next_observations", usable)
            images = _on_device(frames, encoder)
            next_images = images if demos.rows is not None else _on_device(next_frames, encoder)
            at = to_device(np.stack([now, then], axis=1), encoder.device)
            self.storage = _Framed(self.storage.rows, codec.size, images, next_images, at)


def _on_device(frames: Observations, encoder: Encoder) -> dict[str, Tensor]:
    """Views with the channels first, which on the CPU share the memory of `frames`."""
    parts, shapes = parts_by_key(frames), encoder.observations.image_shapes
    return {key: as_chw(to_device(parts[key], encoder.device), shapes[key]) for key in shapes}


class _Framed(Transitions):
    """`images` holds each frame once, and `at` (N, 2) says which are a transition's two."""

    def __init__(
        self,
        rows: Tensor,
        obs_size: int,
        images: dict[str, Tensor],
        next_images: dict[str, Tensor],
        at: Tensor,
    ) -> None:
        super().__init__(rows, obs_size, images, next_images)
        self._at = at

    @property
    def obs(self) -> Obs:
        images = {key: frames[self._at[:, 0]].contiguous() for key, frames in self.images.items()}
        return Obs(self.rows[:, : self.obs_size], images)

    @property
    def next_obs(self) -> Obs:
        images = {key: v[self._at[:, 1]].contiguous() for key, v in self.next_images.items()}
        return Obs(self.rows[:, TAIL - self.obs_size : TAIL], images)

    def __getitem__(self, rows: slice | Tensor) -> Transitions:
        return _Framed(
            self.rows[rows], self.obs_size, self.images, self.next_images, self._at[rows]
        )

    def places(self, name: str, rows: Tensor) -> Tensor:
        if name == "rows":
            return rows
        return self._at[:, int(name.startswith("next_"))].index_select(0, rows)
