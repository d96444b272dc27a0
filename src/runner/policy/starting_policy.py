"""init_from: a saved policy's actor becomes the learner's. Its critics knew another reward."""

from typing import Any

from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from runner.config.schema import LearnerSettings
from runner.errors import InputError
from runner.nn.flat import ACTIVATIONS
from runner.policy.policy import Policy

_KINDS: dict[str, type[BasePolicy]] = {"sac": SACPolicy, "ppo": ActorCriticPolicy}
_OWN_EXTRACTORS = ("stable_baselines3.", "runner.")


def actor_settings(policy: Any, settings: LearnerSettings, sb3_class: str) -> dict[str, Any]:
    """The changes that give the learner an actor like that of `policy`. Critics keep their size."""
    kind = next((name for name, kind in _KINDS.items() if isinstance(policy, kind)), None)
    if kind != sb3_class:
        remedy = f"Use learner={kind}" if kind else "Start from SAC, PPO or A2C"
        raise InputError(
            f"init_from holds a {type(policy).__name__}, which learner={settings.name} cannot "
            f"train. {remedy}, or `record` the policy and imitate that."
        )
    network = policy.actor if kind == "sac" else policy
    hidden = network.latent_pi if kind == "sac" else network.mlp_extractor.policy_net
    widths = [layer.out_features for layer in hidden if isinstance(layer, nn.Linear)]
    activation = {value: name for name, value in ACTIVATIONS.items()}.get(policy.activation_fn)
    if network.use_sde or not widths or not activation:
        raise InputError(
            "init_from needs an actor with hidden layers of ReLU or tanh units, and without "
            "use_sde. For any other, `record` the policy and imitate that."
        )
    wanted = {
        "net_arch": settings.with_actor(widths).net_arch,
        "activation_fn": activation,
        "features_extractor_class": _name_of(policy.features_extractor_class),
        "features_extractor_kwargs": policy.features_extractor_kwargs,
    }
    return {f"learner.{k}": value for k, value in wanted.items() if value != getattr(settings, k)}


def load_actor(policy: Policy, saved: BasePolicy) -> None:
    own = policy.exported_weights()
    actor = {name: w for name, w in saved.state_dict().items() if _acts(name)}
    if {n: w.shape for n, w in actor.items()} != {n: w.shape for n, w in own.items() if _acts(n)}:
        raise InputError(
            "The network in init_from is laid out differently from the learner's, so its weights "
            "do not fit. `record` the policy and imitate that."
        )
    converted = policy.io.fold(own | actor, undo=True)
    policy.network.load_state_dict({n: converted[n] for n in actor if n in converted}, strict=False)


def _acts(name: str) -> bool:
    return not name.startswith("critic") and "value_net" not in name


def _name_of(extractor: type[BaseFeaturesExtractor]) -> str | None:
    """None for those that follow from the observation space."""
    name = f"{extractor.__module__}.{extractor.__qualname__}"
    return None if name.startswith(_OWN_EXTRACTORS) else name
