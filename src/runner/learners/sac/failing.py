"""What a clone's own steps say about it, where its error on the demonstrations cannot."""

import torch
from torch import Tensor

from runner.data.buffer import Buffer
from runner.data.transitions import Transitions
from runner.devices.transfer import to_numpy
from runner.envs.task import Task

# Terminations in an episode's length, beyond twice the expert's rate.
_FALLING, _USUAL_LENGTH = 0.25, 1000
# In units of the distance between the demonstrations' halves, good clones stay within 2.5 and lost
# ones are beyond 4.5. A state counts up to a limit, lest one dropped object outweigh all others.
_STRAYING, _FARTHEST = 3.5, 10.0
_LEAST_UNIT = 0.1  # standard deviations a feature, because a scripted expert may repeat itself
_ROWS = 2000


def falls(buffer: Buffer, expert: Transitions, task: Task) -> bool:
    """Whether its episodes keep terminating where the expert's go on."""
    excess = buffer.termination_rate - 2 * float(to_numpy(expert.terminated.mean()))
    return excess * (task.max_episode_steps or _USUAL_LENGTH) / task.chunk >= _FALLING


def strays(visited: Transitions, expert: Transitions) -> bool:
    """Whether its states lie much farther from the demonstrations than those from each other."""
    own, shown = (each.obs.vector[:: 1 + len(each) // _ROWS] for each in (visited, expert))
    first, second = shown.chunk(2)
    unit = torch.cat([_nearest(first, second), _nearest(second, first)]).mean()
    unit = unit.clamp(min=_LEAST_UNIT * shown.shape[1] ** 0.5)
    distances = torch.cat([_nearest(own, first), _nearest(own, second)]) / unit
    return float(to_numpy(distances.clamp(max=_FARTHEST).mean())) > _STRAYING


def _nearest(states: Tensor, others: Tensor) -> Tensor:
    """(N,) distances, from (N, D) and (M, D)."""
    return torch.cdist(states, others).amin(1)
