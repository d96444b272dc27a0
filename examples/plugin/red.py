"""`algo=example`: random expert distillation, or RED (Wang et al., 2019).

A predictor learns to copy a fixed random network, on the expert's state-action pairs alone. It
stays wrong wherever the expert never went, so a small error means "this looks like the expert".
"""

import torch
from torch import Tensor, nn

import runner


class Red(runner.Algorithm):
    class Settings(runner.AlgorithmSettings):
        width: int
        sigma: float
        learning_rate: float
        batch_size: int

    settings: Settings

    def build_reward(self) -> None:
        """These attributes move to the run's device, and are in every checkpoint."""
        if self.encoder.observations.image_shapes:
            raise runner.InputError("algo=example cannot read images. Use algo=gail.")
        self.target = self.network().requires_grad_(False)
        self.predictor = self.network()
        self.optimiser = torch.optim.Adam(self.predictor.parameters())
        self.sampler = self.expert.buffer.sampler(self.settings.batch_size, self.generator)

    def objective(self) -> runner.Objective:
        return runner.Objective(reward=self.reward, expert_replay=self.expert.with_successor)

    def network(self) -> nn.Module:
        inputs = self.encoder.observations.size + self.encoder.actions.size
        width = self.settings.width
        hidden = nn.Linear(inputs, width)
        nn.init.normal_(hidden.weight, std=2 / inputs**0.5)  # too curved to copy from afar
        return nn.Sequential(hidden, nn.Tanh(), nn.Linear(width, width))

    def error(self, batch: runner.Transitions) -> Tensor:
        """(N,) mean of (predictor(s, a) − target(s, a))²"""
        return (self.predictor(batch.obs_action) - self.target(batch.obs_action)).square().mean(1)

    def reward(self, batch: runner.Transitions) -> Tensor:
        """(N,) exp(−σ · error)"""
        return torch.exp(-self.settings.sigma * self.error(batch))

    def update(self, rate_factor: float) -> dict[str, Tensor]:
        self.optimiser.param_groups[0]["lr"] = self.settings.learning_rate * rate_factor
        loss = self.error(self.sampler.draw()).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return {"red/loss": loss.detach()}
