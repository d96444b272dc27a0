"""`algo=pwil`: primal Wasserstein imitation learning (Dadashi et al., 2021).

An episode of T steps and the expert's D pairs each weigh 1 in all. Every step carries its 1/T to
the nearest pairs that still have room, which is a greedy bound on the Wasserstein distance. With d
as the mean distance that it was carried, the step earns scale × exp(−sharpness × d).

`nearest_pair` is the simpler reward in which no pair ever fills up, so that d is to the nearest.
"""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

import runner


class Pwil(runner.Algorithm):
    capturable = True

    class Settings(runner.CloningSettings):
        nearest_pair: bool
        state_only: bool
        scale: PositiveFloat
        sharpness: PositiveFloat
        action_weight: NonNegativeFloat
        horizon: runner.Count | None
        most_pairs: runner.Count

        def needs(self) -> set[str]:
            return {"observations"} if self.state_only else {"observations", "actions"}

    settings: Settings
    stored = ("room",)

    def objective(self) -> runner.Objective:
        return runner.Objective(
            arrival_reward=self.reward,
            expert_replay=None if self.settings.state_only else self.expert.with_successor,
            expert_reward=self.settings.scale,  # the expert is at no distance from itself
            cloning=self.settings.cloning(self.expert),
        )

    def build_reward(self) -> None:
        if self.encoder.observations.image_shapes:
            raise runner.InputError(
                "algo=pwil measures distances between observations, which say little about "
                "images. Use algo=gail."
            )
        pairs, settings = self.expert.buffer.storage, self.settings
        count = min(len(pairs), settings.most_pairs)
        spread = torch.arange(count, device=self.device) * len(pairs) // count
        self.pairs = self.points(pairs[spread])
        length = settings.horizon or self.expert.episode_length or self.setup.task.max_episode_steps
        if not length and not settings.nearest_pair:
            raise runner.InputError(
                "algo=pwil needs the length of an episode, and neither the demonstrations nor "
                "the environment give one. Set algo.horizon."
            )
        # Weights are counted in units of 1 / (T D), so that they are whole numbers.
        self.horizon = math.ceil(length or 1)
        self.room = spread.new_full((self.setup.n_envs, count), self.horizon)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Demonstrations that were added have other pairs, which start with all their room."""
        fits = "room" not in state or state["room"].shape == self.room.shape
        super().load_state_dict(state if fits else state | {"room": self.room})

    def points(self, batch: runner.Transitions) -> Tensor:
        """(N, ·), in units in which a Euclidean distance is a root mean square."""
        parts = [batch.obs.vector]
        if not self.settings.state_only:
            parts.append(self.settings.action_weight * batch.action)
        points = torch.cat(parts, dim=1)
        return points / math.sqrt(points.shape[1])

    def reward(self, step: runner.Transitions) -> Tensor:
        """(N,) for the latest transition of each environment."""
        distances = (self.points(step)[:, None] - self.pairs).norm(dim=2)  # (N, D)
        if self.settings.nearest_pair:
            return self._reward_of(distances.amin(1))
        distances, nearest_first = distances.sort(dim=1, stable=True)
        room, weight = self.room.gather(1, nearest_first), len(self.pairs)
        left = weight - (room.cumsum(1) - room)  # on reaching each pair
        carried = left.clamp(min=0).minimum(room)
        self.room.scatter_(1, nearest_first, room - carried)
        self.room.masked_fill_(step.ended[:, None] > 0, self.horizon)
        # Beyond the horizon every pair is full, and a step earns nothing.
        return self._reward_of((carried * distances).sum(1) / weight) * (carried.sum(1) > 0)

    def _reward_of(self, distance: Tensor) -> Tensor:
        return self.settings.scale * torch.exp(-self.settings.sharpness * distance)
