"""SAC's update in torch. It never waits for the device, and fits into a CUDA graph."""

from typing import Any

import torch
from torch import Tensor, nn

from runner.data.transitions import Obs, Transitions
from runner.devices.graphs import Graph
from runner.learners.actor import Actor, ActorTerms, training_mode
from runner.learners.sac.networks import Critics
from runner.learners.sac.replay import Batch, ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.nn.adam import Adam
from runner.nn.distributions import SquashedGaussian
from runner.nn.flat import FlatParameters

LOSSES = ("train/critic_loss", "train/actor_loss", "train/ent_coef")


class SacUpdate:
    def __init__(
        self,
        settings: SacSettings,
        actor: Actor,
        critics: Critics,
        targets: Critics,
        sampler: ReplaySampler,
        graphed: bool,
    ) -> None:
        self.settings, self.actor, self.sampler = settings, actor, sampler
        self.critics, self.targets = critics, targets
        device, actions = actor.encoder.device, actor.encoder.actions
        start = torch.full((1,), settings.first_temperature, device=device).log()
        temperature = FlatParameters(nn.ParameterDict({"log_alpha": start}))
        (self.log_alpha,) = temperature.parameters
        self.actor_adam = Adam(actor.network.flat)
        self.critic_adam, self.temperature_adam = Adam(self.critics.flat), Adam(temperature)

        count, new = len(sampler.batches), temperature.values.new_zeros
        self.terms = ActorTerms(actor, sampler.objective, count)
        # For each batch, ε (A, B) for the actions at s, and then for those at s'.
        self.noise = new(2 * count, actions.size * actions.continuous, settings.batch_size)
        self.losses = new(len(LOSSES))
        self._graph = Graph(device) if graphed else None

    def temperature(self) -> Tensor:
        return self.log_alpha.detach().exp()

    def run(self, rate: float, actor_share: float = 1.0) -> None:
        self.critic_adam.set_rate(rate)
        for adam in (self.actor_adam, self.temperature_adam):
            adam.set_rate(actor_share * rate)
        self.sampler.prepare()
        self._graph.run(self._round) if self._graph else self._round()

    def _round(self) -> None:
        for first in range(0, self.settings.gradient_steps, len(self.sampler.batches)):
            self.sampler.draw(self.temperature)
            self.terms.draw()
            self.noise.normal_(generator=self.actor.generator)
            self.train_on_batches(first)

    def train_on_batches(self, first: int) -> None:
        """One update for each of the drawn batches. `first` counts the round's earlier updates."""
        network = self.actor.network
        with training_mode(network.is_custom, network.flat.module, self.critics.module):
            for index, batch in enumerate(self.sampler.batches):
                alpha, noise = self.temperature(), self.noise[2 * index].T
                self._update_critics(batch, noise, self.noise[2 * index + 1].T, alpha)
                if (first + index) % self.settings.actor_every == 0:
                    self._update_actor(batch, noise, alpha, index)
                self._update_targets()

    def _update_critics(
        self, batch: Batch, own_noise: Tensor, noise: Tensor, alpha: Tensor
    ) -> None:
        """Each Q regresses on y = rewards + discount × (min Q'(s', a') − α log π(a'|s'))."""
        following = batch.last.next_obs
        with torch.no_grad():
            q, log_probs = self.under_policy(self.targets, following, noise)
            y = batch.rewards + batch.discounts * (q - alpha * log_probs)
        loss = (self.q_taken(batch.first) - y).square().mean()
        if weight := self.sampler.objective.value_penalty:
            loss = loss + weight * self.q_own(batch.first.obs, own_noise).mean()
        self.critic_adam.descend(loss)
        self.losses[0] = loss.detach()

    def _update_actor(self, batch: Batch, noise: Tensor, alpha: Tensor, index: int) -> None:
        """Descend mean(α log π(a|s) − min Q(s, a)), and for the temperature −log α (log π + H)."""
        q, log_probs = self.under_policy(self.critics, batch.first.obs, noise)
        loss = (alpha * log_probs - q).mean()
        self.actor_adam.descend(self.terms.added_to(loss, index))
        if self.settings.learns_temperature:
            excess = log_probs.detach().mean() + self.sampler.target_entropy
            self.temperature_adam.descend(-(self.log_alpha * excess).sum())
        self.losses[1], self.losses[2:] = loss.detach(), alpha

    def under_policy(self, critics: Critics, obs: Obs, noise: Tensor) -> tuple[Tensor, Tensor]:
        """(N,) min Q(s, a) and (N,) log π(a|s), for the actor's a."""
        actions, log_probs = _sample(self.actor.network.outputs(obs), noise)
        return critics(obs, actions).min(0).values, log_probs

    def q_taken(self, batch: Transitions) -> Tensor:
        """(2, N) Q(s, a) for the stored a."""
        return self.critics(batch.obs, batch.action)

    def q_own(self, obs: Obs, noise: Tensor) -> Tensor:
        """(2, N) Q(s, a) for the actor's a."""
        return self.critics(obs, _sample(self.actor.network.outputs(obs).detach(), noise)[0])

    def _update_targets(self) -> None:
        self.targets.flat.values.lerp_(self.critics.flat.values, self.settings.tau)
        if self.actor.network.is_custom:  # such as batch normalisation's statistics
            buffers = self.targets.module.buffers(), self.critics.module.buffers()
            for target, source in zip(*buffers, strict=True):
                target.copy_(source)

    def metrics(self) -> dict[str, Tensor]:
        return dict(zip(LOSSES, self.losses, strict=True))

    def state_dict(self) -> dict[str, Any]:
        adams = {name: getattr(self, name).state_dict() for name in _ADAMS}
        state = {"log_alpha": self.log_alpha.detach(), **adams}
        return state | {name: dict(module.state_dict()) for name, module in self._own().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.log_alpha.detach().copy_(state["log_alpha"])
        for name in _ADAMS:
            getattr(self, name).load_state_dict(state[name])
        for name, module in self._own().items():
            module.load_state_dict(state[name])

    def _own(self) -> dict[str, nn.Module]:
        """The networks that are no part of the SB3 policy."""
        critics = {"critic": self.critics.module, "target": self.targets.module}
        return {} if self.actor.encoder.actions.continuous else critics


_ADAMS = ("actor_adam", "critic_adam", "temperature_adam")
_sample = SquashedGaussian().sample_with_log_prob
