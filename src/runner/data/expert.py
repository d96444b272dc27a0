"""The demonstrations on the device, without their rewards."""

from dataclasses import dataclass

import numpy as np

from runner.data.buffer import Buffer
from runner.data.encoder import Encoder
from runner.data.transitions import Transitions
from runner.demos import Demonstrations
from runner.envs.pool import Step, take
from runner.errors import InputError

_ROWS_AT_A_TIME = 16_384


@dataclass(frozen=True)
class Expert:
    buffer: Buffer
    with_successor: Transitions  # those whose next observation is known
    termination_rate: float  # terminations for each transition, before any subsampling

    @classmethod
    def of(cls, demos: Demonstrations, encoder: Encoder, needs_next: bool) -> "Expert":
        whole = np.flatnonzero(demos.has_next)
        usable = whole if needs_next else np.append(whole, np.flatnonzero(~demos.has_next))
        if not len(usable):
            raise InputError(
                "This algorithm learns from pairs of successive observations, and no row of the "
                "demonstrations has its successor. Add next_observations, or use longer episodes."
            )
        encoder.check_room(
            len(usable), "The demonstrations' table", "Set demos.episodes or demos.subsample."
        )
        buffer = Buffer(encoder, len(usable))
        space = encoder.actions.space
        for first in range(0, len(usable), _ROWS_AT_A_TIME):
            rows = usable[first : first + _ROWS_AT_A_TIME]
            no_actions = np.zeros((len(rows), *(space.shape or ())), space.dtype)
            step = Step(
                take(demos.observations, rows),
                no_actions if demos.actions is None else demos.actions[rows],
                take(demos.next_observations, rows),
                np.zeros(len(rows)),
                demos.terminals[rows],
                demos.terminals[rows] | demos.timeouts[rows],
            )
            buffer.add(step)
        return cls(buffer, buffer.storage[: len(whole)], demos.termination_rate)
