"""SB3's own updates, fed from our buffers: the reference, and the way for any other network."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples
from torch import Tensor

from runner.devices.transfer import to_numpy
from runner.learners.objective import Objective
from runner.learners.ppo_update import Rollout
from runner.learners.replay import ReplaySampler
from runner.learners.transitions import Obs

PolicyInput = Callable[[Obs], Any]


class _Sb3Update:
    _metric_names: tuple[str, ...]

    def __init__(
        self, model: Any, optimisers: list[torch.optim.Optimizer], objective: Objective
    ) -> None:
        """The actor's optimiser comes first."""
        self._model, self._optimisers, self._objective = model, optimisers, objective
        model.set_logger(Logger(folder=None, output_formats=[]))
        # At every step torch asks whether a CUDA graph is being captured, and asking starts CUDA,
        # even in a run on the CPU. These updates are never captured. The name varies with torch.
        for optimiser in optimisers:
            for kind in ("accelerator", "cuda"):
                setattr(optimiser, f"_{kind}_graph_capture_health_check", lambda: None)
        zero_grad = optimisers[0].zero_grad

        # SB3 has no hook for a further loss. Its backward pass adds to what this leaves.
        def begin_gradients(set_to_none: bool = True) -> None:
            zero_grad(set_to_none)
            objective.add_actor_gradients()

        optimisers[0].zero_grad = begin_gradients  # type: ignore[method-assign]

    def _train(self, rate: float, *args: int) -> None:
        self._model.lr_schedule = lambda _: rate
        try:
            self._model.train(*args)
        except ValueError as error:
            if "to satisfy the constraint" not in str(error):  # how torch's distributions say it
                raise
            raise FloatingPointError("The policy's action distribution") from None
        self._model.policy.set_training_mode(False)

    def metrics(self) -> dict[str, Tensor]:
        logged = self._model.logger.name_to_value
        return {
            name: torch.full((), float(logged[name]), device=self._model.device)
            for name in self._metric_names
        }

    def state_dict(self) -> dict[str, Any]:
        return {"optimisers": [optimiser.state_dict() for optimiser in self._optimisers]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)


class Sb3SacUpdate(_Sb3Update):
    """Stands in for the model's replay buffer."""

    _metric_names = ("train/critic_loss", "train/actor_loss", "train/ent_coef")

    def __init__(
        self,
        model: SAC,
        sampler: ReplaySampler,
        objective: Objective,
        policy_input: PolicyInput,
        actor_every: int,
    ) -> None:
        optimisers = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
        super().__init__(model, [each for each in optimisers if each is not None], objective)
        self._sampler, self._policy_input = sampler, policy_input
        self._model.replay_buffer = self
        self._actor_every, self._index = actor_every, 0  # of the update within its round
        for optimiser in (model.actor.optimizer, model.ent_coef_optimizer):
            if optimiser is not None:
                optimiser.register_step_pre_hook(self._skip_unless_due)

    def _skip_unless_due(self, optimiser: torch.optim.Optimizer, *_: Any) -> None:
        """An optimiser leaves alone the parameters that have no gradient."""
        if self._index % self._actor_every:
            for parameter in optimiser.param_groups[0]["params"]:
                parameter.grad = None

    def temperature(self) -> Tensor:
        log_alpha = self._model.log_ent_coef
        return self._model.ent_coef_tensor if log_alpha is None else log_alpha.detach().exp()

    def run(self, rate: float) -> None:
        self._index = -1
        self._train(rate, self._model.gradient_steps, self._model.batch_size)

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        self._index += 1
        position = self._index % len(self._sampler.batches)
        if position == 0:
            self._sampler.draw()
        batch = self._sampler.batches[position]
        return ReplayBufferSamples(
            self._policy_input(batch.first.obs),
            batch.first.action,
            self._policy_input(batch.last.next_obs),
            batch.last.terminated[:, None],
            batch.rewards[:, None],
            batch.discounts[:, None],
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"log_alpha": self._model.log_ent_coef}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._model.log_ent_coef is not None:
            self._model.log_ent_coef.detach().copy_(state["log_alpha"])


class Sb3PpoUpdate(_Sb3Update):
    """Stands in for the model's rollout buffer."""

    _metric_names = (
        "train/value_loss",
        "train/policy_gradient_loss",
        "train/entropy_loss",
        "train/approx_kl",
    )

    def __init__(self, model: PPO, objective: Objective, policy_input: PolicyInput) -> None:
        super().__init__(model, [model.policy.optimizer], objective)
        self._policy_input = policy_input
        self._model.rollout_buffer = self

    def run(self, rollout: Rollout, rate: float) -> None:
        self._rollout = rollout
        self.values, self.returns = to_numpy(rollout.values), to_numpy(rollout.returns)
        self._train(rate)

    def get(self, batch_size: int) -> Iterator[RolloutBufferSamples]:
        rollout = self._rollout
        order = torch.rand(len(rollout.values), device=self._model.device).argsort(stable=True)
        for rows in order.split(batch_size):
            yield RolloutBufferSamples(
                self._policy_input(rollout.transitions[rows].obs),
                rollout.samples[rows],
                rollout.values[rows],
                rollout.log_probs[rows],
                rollout.advantages[rows],
                rollout.returns[rows],
            )
