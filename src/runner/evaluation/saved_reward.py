"""Using a run's learned reward: on NumPy batches, around an environment, and as a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from runner.algos.discriminator.learned_reward import LearnedReward
from runner.data.buffer import Buffer
from runner.data.encoder import Encoder
from runner.data.tensors import flat, waves_of
from runner.data.transitions import Transitions
from runner.devices.generators import own_generators
from runner.devices.transfer import to_numpy
from runner.envs.factory import Env
from runner.envs.pool import Step, stack
from runner.envs.spaces import WHOLE, ActionCodec, Space, as_chw
from runner.envs.task import Task
from runner.errors import InputError
from runner.nn.normaliser import Normaliser
from runner.policy.fit import check_fit
from runner.policy.graph_file import About, Exported, export
from runner.policy.policy_file import (
    build_policy,
    described_angles,
    described_spaces,
    described_window,
    has_flat_images,
)
from runner.policy.standalone import laid_out
from runner.policy.vision import Vision
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from runner.system.files import Output

_CPU = torch.device("cpu")


def reward_checkpoint(run: Path | str) -> Mapping[str, Any]:
    """The run's latest checkpoint, which must hold a reward."""
    folder = RunFolder.existing(run)
    state = Checkpoints(folder.checkpoints).load_latest()
    if state is None or "reward" not in state:  # format 1 lacks it
        raise InputError(
            f"{folder.path} has no checkpoint with a reward in it. Resume the run to get one, "
            "with a slightly higher total_steps if it has finished."
        )
    if state["reward"] is None:
        raise InputError(f"{folder.path} learned no reward. Name a run of algo=airl or algo=gail.")
    return state


def seeing_policy(checkpoint: Mapping[str, Any]) -> BasePolicy | None:
    """The checkpoint's policy, if that has an image encoder of ours."""
    if not checkpoint.get("policy", {}).get("description", {}).get("encoded_images"):
        return None
    with own_generators(0, _CPU):
        return build_policy(**checkpoint["policy"], device=_CPU)


def encoder_trains_on(checkpoint: Mapping[str, Any]) -> bool:
    return bool(checkpoint.get("feature_normaliser"))


def reward_normaliser(checkpoint: Mapping[str, Any]) -> Mapping[str, Tensor]:
    """With an encoder that trains on, the reward reads features where the learner reads images."""
    return checkpoint["feature_normaliser" if encoder_trains_on(checkpoint) else "normaliser"]


class Reward:
    """A run's learned reward, as a function of batches in the environment's own units."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        description = state["policy"]["description"]
        self.observation_space, self.action_space = described_spaces(description)
        policy, own = seeing_policy(state), (self.observation_space, self.action_space, None)
        window, self.angles = described_window(description), described_angles(description)
        flat_images = has_flat_images(description)
        task = Task("", *own, flat_images=flat_images, window=window, angles=self.angles)
        self.vision = Vision.of(policy, _CPU)
        self.codec = (self.vision.task(task) if self.vision else task).codec
        mean, deviation = (
            to_numpy(reward_normaliser(state)[name]) for name in ("mean", "deviation")
        )
        normaliser = Normaliser(mean, deviation, _CPU)
        self._encoder = Encoder(self.codec, ActionCodec(self.action_space), normaliser, _CPU)
        with own_generators(0, _CPU):  # its initial weights are never used
            self._network = LearnedReward(state["reward"], self._encoder)

    def __call__(
        self,
        observations: Any,
        actions: Any = None,
        next_observations: Any = None,
        terminated: Any = None,
    ) -> np.ndarray:
        """(N,) rewards. What the reward does not read may be left out."""
        form, codec = self._network.form, self._encoder.observations
        needed = {"s,a": ("actions", actions), "s,s'": ("next_observations", next_observations)}
        if form.reads in needed and needed[form.reads][1] is None:
            raise InputError(f"This reward reads ({form.reads}). Pass {needed[form.reads][0]} too.")
        now = _batch(observations, self.observation_space, "observations")
        size = len(now[next(iter(codec.parts))] if codec.is_dict else now)
        if actions is None:
            actions = np.zeros((size, *(self.action_space.shape or ())), self.action_space.dtype)
        later = now if next_observations is None else next_observations
        ends = np.zeros(size, bool) if terminated is None else np.asarray(terminated, bool)
        step = Step(
            now,
            _batch(actions, self.action_space, "actions", size),
            _batch(later, self.observation_space, "next_observations", size),
            np.zeros(size),
            _batch(ends, spaces.Discrete(2), "terminated", size),
            ends,
        )
        if vision := self.vision:
            step = step._replace(observations=vision(now), next_observations=vision(step[2]))
        buffer = Buffer(self._encoder, size)
        buffer.add(step)
        return np.concatenate([to_numpy(self._network(part)) for part in buffer.storage.chunks()])

    def wrap(self, env: Env) -> Env:
        """`env` with this reward in place of its own, which moves to info["task_reward"]."""
        self.check_fit(Task("the environment", env.observation_space, env.action_space, None))
        return _Rewarded(env, self)

    def check_fit(self, task: Task) -> None:
        check_fit(self, task, "the learned reward")

    def export(self, out: Output, observation_space: Space, metadata: dict[str, str]) -> Exported:
        """`observation_space` is the environment's, whose layout may differ from the policy's."""
        inputs = {
            "observation": observation_space,
            "action": self.action_space,
            "next_observation": observation_space,
            "terminated": spaces.Discrete(2),
        }
        module = _StandaloneReward(self._network, self._encoder, self.vision)
        return export(module, inputs, "reward", self, out, About("the learned reward", metadata))


def _batch(values: Any, space: Space, name: str, size: int | None = None) -> Any:
    """Checked, because a single observation would otherwise pass for a batch of its numbers."""
    if isinstance(space, spaces.Dict):
        if not isinstance(values, Mapping) or values.keys() != space.keys():
            raise InputError(f"{name} must be a dict with a batch for each of {list(space)}.")
        return {key: _batch(values[key], space[key], f"{name}[{key!r}]", size) for key in space}
    array, shape = np.asarray(values), space.shape or ()
    layouts = {shape, (*shape[1:], *shape[:1]) if len(shape) == 3 else shape}
    layouts |= {()} if shape == (1,) else set()
    is_batch = array.size and array.ndim and array.shape[1:] in layouts
    if not is_batch or size not in (None, len(array)):
        raise InputError(
            f"{name} has the shape {array.shape}. Pass a batch of the shape "
            f"({', '.join(map(str, [size or 'N', *shape]))})."
        )
    return array


class _Rewarded(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, reward: Reward) -> None:
        super().__init__(env)
        self._reward = reward

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._seen = stack([observation])
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = np.array([action])
        observation, own, terminated, truncated, info = self.env.step(action)
        before, self._seen = self._seen, stack([observation])
        reward = float(self._reward(before, taken, self._seen, [terminated])[0])
        return observation, reward, terminated, truncated, {**info, "task_reward": own}


class _StandaloneReward(nn.Module):
    """What `Encoder` and the network do, in operations that can be traced."""

    differences: Tensor | None

    def __init__(self, network: LearnedReward, encoder: Encoder, vision: Vision | None) -> None:
        super().__init__()
        self._vision, self.encoders = vision, vision and vision.encoders
        self.network, self.normaliser = network, encoder.normaliser
        self._codec, self._actions = encoder.observations, encoder.actions
        self.waves = waves_of(self._codec)
        has_history = len(self._codec.older) > 0
        differences = torch.tensor(self._codec.differences()).float() if has_history else None
        self.register_buffer("differences", differences)
        if self._actions.continuous:
            self.centre = nn.Buffer(torch.tensor(self._actions.centre).float())
            self.radius = nn.Buffer(torch.tensor(self._actions.radius).float())

    def forward(
        self, observation: Any, action: Tensor, next_observation: Any, terminated: Tensor
    ) -> Tensor:
        (now, images), (later, next_images) = map(self._encode, (observation, next_observation))
        action = flat(action, self._actions.categories)
        if self._actions.continuous:
            action = ((action - self.centre) / self.radius).clamp(-1, 1)
        flag = terminated.float()[:, None]
        rows = torch.cat([*now, action, *later, flag, flag, flag], dim=1)
        return self.network(Transitions(rows, self._codec.size, images, next_images))

    def _encode(self, observation: Any) -> tuple[list[Tensor], dict[str, Tensor]]:
        codec = self._codec
        if self._vision:
            seen = self._vision.on_tensors(observation if codec.is_dict else {WHOLE: observation})
            observation = seen.get(WHOLE, seen)
        parts = laid_out(observation, codec.space)
        parts = parts if codec.is_dict else {WHOLE: parts}
        vectors = [flat(parts[key], part.flatten.categories) for key, part in codec.vectors.items()]
        vectors = [self.waves(torch.cat(vectors, dim=1))] if vectors else []
        if self.differences is not None:
            vectors = [vectors[0] @ self.differences]
        return list(map(self.normaliser, vectors)), {
            key: as_chw(parts[key], shape) for key, shape in codec.image_shapes.items()
        }
