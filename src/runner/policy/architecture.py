"""Stock SB3 models and policies from a description that is plain data."""

import copy
import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import gymnasium
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from runner.config.registry import import_subclass
from runner.envs.limits import Limits
from runner.envs.spaces import Angle, ObservationCodec, Space
from runner.envs.window import Window
from runner.errors import InputError, described
from runner.nn.flat import ACTIVATIONS
from runner.policy.extractor import encoding_extractor, feature_space, own_extractor

_MODELS: dict[str, Any] = {"sac": SAC, "ppo": PPO}


class _Spaces(gymnasium.Env[Any, Any]):
    """All that SB3 needs of an environment when it does not do the collecting."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space


@contextmanager
def idle_optimisers() -> Iterator[None]:
    """For building and saving SB3's optimisers, which never take a step here.

    torch wraps their methods to hide them from its compiler, and the wrapper imports that compiler,
    which takes a fifth of a command's start.
    """
    base = torch.optim.Optimizer
    bare = {name: inspect.unwrap(getattr(base, name)) for name in ("add_param_group", "state_dict")}
    with mock.patch.multiple(base, **bare):
        yield


@dataclass(frozen=True)
class Architecture:
    learner: str  # the SB3 class: "sac" or "ppo"
    observation_space: Space  # with images channels first
    action_space: Space
    net_arch: list[int] | dict[str, list[int]]
    activation_fn: str
    features_extractor_class: str | None
    features_extractor_kwargs: dict[str, Any]
    flat_images: bool = True  # see ObservationCodec; descriptions that lack it are of such networks
    window: Window | None = None  # if the spaces are those of a history or of chunks
    limits: Limits | None = None  # that whoever plays it must apply
    encoded_images: list[str] | None = None  # the parts that an image encoder of ours reads
    angles: tuple[Angle, ...] = ()  # that it reads as a sine and a cosine

    def model(self, device: torch.device, **settings: Any) -> Any:
        """SB3 gets no seed: it would reseed the global generators and change cuDNN's flags."""
        policy_kwargs = self._policy_kwargs() | settings.pop("policy_kwargs", {})
        env = _Spaces(self.observation_space, self.action_space)
        with warnings.catch_warnings(), idle_optimisers():
            warnings.filterwarnings("ignore", module="stable_baselines3")  # on its unused buffers
            try:
                return _MODELS[self.learner](
                    self._policy_name, env, policy_kwargs=policy_kwargs, device=device, **settings
                )
            except TypeError as error:
                if not (self.features_extractor_class or self.features_extractor_kwargs):
                    raise
                raise InputError(
                    f"The features extractor cannot be built ({described(error)}). "
                    "Check learner.features_extractor_kwargs."
                ) from None

    def policy(self, device: torch.device) -> BasePolicy:
        with idle_optimisers():
            policy = _MODELS[self.learner].policy_aliases[self._policy_name](
                self.observation_space, self.action_space, lambda _: 0.0, **self._policy_kwargs()
            )
        for name in ("flat_images", "window", "limits", "encoded_images", "angles"):
            setattr(policy, name, getattr(self, name))
        return policy.to(device)

    @property
    def _policy_name(self) -> str:
        if isinstance(self.observation_space, spaces.Dict):
            return "MultiInputPolicy"
        return "CnnPolicy" if is_image_space(self.observation_space) else "MlpPolicy"

    def _policy_kwargs(self) -> dict[str, Any]:
        kwargs: dict[str, Any] = {
            "net_arch": copy.deepcopy(self.net_arch),
            "activation_fn": ACTIVATIONS[self.activation_fn],
            "features_extractor_kwargs": dict(self.features_extractor_kwargs),
        }
        if self.features_extractor_class is not None:
            kwargs["features_extractor_class"] = import_subclass(
                self.features_extractor_class,
                BaseFeaturesExtractor,
                "learner.features_extractor_class",
            )
        elif (images := self.encoded_images or []) or self.angles:
            space = feature_space(self.observation_space, images)
            history = self.window.history if self.window else 1
            codec = ObservationCodec(space, self.flat_images, history, images, self.angles)
            kwargs["features_extractor_class"] = encoding_extractor(images, codec.waves)
        elif extractor := own_extractor(ObservationCodec(self.observation_space, self.flat_images)):
            kwargs["features_extractor_class"] = extractor
        return kwargs


def window_of(policy: BasePolicy) -> Window | None:
    """A policy that stock SB3 saved has none."""
    return getattr(policy, "window", None)


def angles_of(policy: BasePolicy) -> tuple[Angle, ...]:
    return getattr(policy, "angles", ())


def limits_of(policy: BasePolicy) -> Limits | None:
    return getattr(policy, "limits", None)
