"""SAC's update in torch. It never waits for the device, and fits into a CUDA graph."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from runner.learners.cloning import CloningTerm
from runner.learners.sac.networks import Critics, DiscreteCritics
from runner.learners.sac.replay import Batch, ReplaySampler
from runner.learners.sac.settings import SacSettings
from runner.learners.setup import Setup
from runner.learners.update import training_mode
from runner.nn.adam import Adam
from runner.nn.flat import FlatParameters
from runner.nn.state import HasTensors
from runner.policy.frames import shifted

LOSSES = ("train/critic_loss", "train/actor_loss", "train/ent_coef")


class SacUpdate(HasTensors):
    def __init__(self, settings: SacSettings, setup: Setup, sampler: ReplaySampler) -> None:
        self.settings, self.setup, self.sampler = settings, setup, sampler
        policy, self.objective = setup.policy, sampler.objective
        self.actor, device, actions = policy.actor, policy.encoder.device, policy.encoder.actions
        if setup.critic is None:
            kind, modules = Critics, (policy.network.critic, policy.network.critic_target)
        else:
            kind, modules = DiscreteCritics, (setup.critic, copy.deepcopy(setup.critic))
        self.critics, self.targets = (kind(module, settings, setup) for module in modules)
        start = torch.full((1,), settings.first_temperature, device=device).log()
        temperature = FlatParameters(nn.ParameterDict({"log_alpha": start}))
        (self.log_alpha,) = temperature.parameters
        self.actor_adam = Adam(self.actor.flat)
        self.critic_adam, self.temperature_adam = Adam(self.critics.flat), Adam(temperature)

        count, new = len(sampler.batches), temperature.values.new_zeros
        self.cloning = CloningTerm(setup, self.objective.cloning, count)
        # For each batch, ε (A, B) for the actions at s, and then for those at s'.
        self.noise = new(2 * count, actions.size * actions.continuous, settings.batch_size)
        self.losses = new(len(LOSSES))
        self._graph = setup.graphs.new("learner")
        self._shares_encoder = policy.io.shares_encoder
        self.take_encoder()

    def take_encoder(self) -> None:
        """The critics begin with the actor's, if they share one. From then on they train it."""
        for critics in (self.critics, self.targets) if self._shares_encoder else ():
            _copy_encoder(critics.module, self.actor.flat.module)

    def temperature(self) -> Tensor:
        return self.log_alpha.detach().exp()

    def run(self, rate: float, actor_share: float = 1.0) -> None:
        self.critic_adam.set_rate(rate)
        for adam in (self.actor_adam, self.temperature_adam):
            adam.set_rate(actor_share * rate)
        self.sampler.prepare()
        for first in range(0, self.settings.gradient_steps, len(self.sampler.batches)):
            self._graph(self._draw_and_train, first % self.settings.actor_every)

    def _draw_and_train(self, first: int) -> None:
        self.sampler.draw(self.temperature)
        if self._shares_encoder:
            self._shift_frames()
        self.cloning.draw()
        self.noise.normal_(generator=self.setup.generator)
        self.train_on_batches(first)

    def _shift_frames(self) -> None:
        """So that the critics cannot learn them by rote, as in DrQ-v2 (Yarats et al., 2022)."""
        first, last = self.sampler.drawn[:2]
        for frames in (*first.images.values(), *last.next_images.values()):
            frames.copy_(shifted(frames, self.setup.generator))

    def train_on_batches(self, first: int) -> None:
        """One update for each of the drawn batches. `first` is the place in the actor's cycle."""
        with training_mode(self.actor.io.is_custom, self.actor.flat.module, self.critics.module):
            for index, batch in enumerate(self.sampler.batches):
                alpha = self.temperature()
                batch = self._encoded(batch) if self._shares_encoder else batch
                self._update_critics(batch, alpha, index)
                if (first + index) % self.settings.actor_every == 0:
                    self._update_actor(batch, alpha, index)
                self._update_targets()
                if self._shares_encoder:
                    _copy_encoder(self.actor.flat.module, self.critics.module)

    def _encoded(self, batch: Batch) -> Batch:
        """Each frame passes the encoder once. Only the critics' loss reaches back into it."""
        features = partial(self.actor.io.features, self.critics.module)
        with torch.no_grad():
            following = features(batch.last.next_obs)
        encoded = batch.first.with_observations(features(batch.first.obs), following)
        return batch._replace(first=encoded, last=encoded)

    def _update_critics(self, batch: Batch, alpha: Tensor, index: int) -> None:
        """Each Q regresses on y = rewards + discount × (min Q'(s', a') − α log π(a'|s'))."""
        following, noise = batch.last.next_obs, self.noise[2 * index + 1].T
        with torch.no_grad():
            q, log_probs = self.targets.under_policy(following, noise)
            y = batch.rewards + batch.discounts * (q - alpha * log_probs)
        loss = (self.critics.q(batch.first) - y).square().mean()
        loss = sum(self.critic_terms(index), loss)
        self.critic_adam.descend(loss)
        self.losses[0] = loss.detach()

    def critic_terms(self, index: int) -> list[Tensor]:
        """What the objective adds to the critics' loss on that batch."""
        batch, noise = self.sampler.batches[index].first, self.noise[2 * index].T
        terms = self.objective.critic_terms(self.critics, batch)
        if weight := self.objective.value_penalty:
            terms.append(weight * self.critics.value(batch.obs, noise).mean())
        return terms

    def _update_actor(self, batch: Batch, alpha: Tensor, index: int) -> None:
        """Descend mean(α log π(a|s) − min Q(s, a)), and for the temperature −log α (log π + H)."""
        q, log_probs = self.critics.under_policy(batch.first.obs, self.noise[2 * index].T)
        loss = (alpha * log_probs - q).mean()
        total = self.cloning.added_to(loss, index)
        self.actor_adam.descend(sum(self.objective.actor_terms(), total))
        if self.settings.learns_temperature:
            excess = log_probs.detach().mean() + self.sampler.target_entropy
            self.temperature_adam.descend(-(self.log_alpha * excess).sum())
        self.losses[1], self.losses[2:] = loss.detach(), alpha

    def _update_targets(self) -> None:
        self.targets.flat.values.lerp_(self.critics.flat.values, self.settings.tau)
        if self.actor.io.is_custom:  # such as batch normalisation's statistics
            buffers = self.targets.module.buffers(), self.critics.module.buffers()
            for target, source in zip(*buffers, strict=True):
                target.copy_(source)

    def metrics(self) -> dict[str, Tensor]:
        return dict(zip(LOSSES, self.losses, strict=True))

    def state_dict(self) -> dict[str, Any]:
        parts = {"actor_adam": self.actor_adam, "critic_adam": self.critic_adam}
        parts["temperature_adam"] = self.temperature_adam
        if self.setup.critic is not None:  # they are no part of the SB3 policy
            parts |= {"critic": self.critics.module, "target": self.targets.module}
        states = {name: dict(part.state_dict()) for name, part in parts.items()}
        return {"log_alpha": self.log_alpha.detach(), **states}


def _copy_encoder(target: Any, source: Any) -> None:
    target.features_extractor.load_state_dict(source.features_extractor.state_dict())
