"""The policy in a zip that the user names, whether we or stock SB3 saved it."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env.patch_gym import _convert_space

from runner.envs.spaces import WHOLE, parts_by_key
from runner.errors import InputError
from runner.policy.policy_file import DESCRIPTION, load_policy

log = logging.getLogger(__name__)

# Pickled functions, which acting does not need and which another Python version cannot read.
_SKIPPED = dict.fromkeys(["learning_rate", "lr_schedule", "clip_range", "exploration_schedule"])


def load_named_policy(path: Path, device: torch.device) -> BasePolicy:
    """A stock SB3 model is unpickled, which can run code. One of ours is not."""
    if not zipfile.is_zipfile(path):
        problem = "is no zip file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Name a file that SB3's model.save wrote.")
    if zipfile.Path(path, DESCRIPTION).exists():
        return load_policy(path, device)
    try:
        return _load_stock(path, device)
    except InputError:
        raise
    except Exception as error:  # unpickling can raise anything
        raise InputError(
            f"{path} cannot be loaded as an SB3 model ({type(error).__name__}: {error}). Name a "
            "file that model.save wrote, and install the packages that it was trained with."
        ) from None


def _load_stock(path: Path, device: torch.device) -> BasePolicy:
    """The model's class is not stored, and its `load` would reseed the global generators."""
    data, weights, _ = load_from_zip_file(path, custom_objects=_SKIPPED, device=device)
    if data is None:
        raise ValueError("it holds no model")
    kind, kwargs = data["policy_class"], data["policy_kwargs"]
    if issubclass(kind, ActorCriticPolicy):
        kwargs = {"use_sde": data.get("use_sde", False)} | kwargs
    spaces = (_convert_space(data[name]) for name in ("observation_space", "action_space"))
    policy = kind(*spaces, lambda _: 0.0, **kwargs)
    if any(isinstance(module, torch.nn.RNNBase) for module in policy.modules()):
        raise InputError(
            f"{path} holds a recurrent policy. Call it from a function of your own that keeps its "
            "state, and name that function instead."
        )
    policy.load_state_dict(weights["policy"])
    if _saw_normalised_observations(data, policy):
        log.warning(
            f"{path} was trained with VecNormalize, whose statistics it does not hold, so it will "
            "act badly on raw observations. Call it from a function of your own that normalises "
            "them, and name that function instead."
        )
    return policy.to(device)


def _saw_normalised_observations(data: dict[str, Any], policy: BasePolicy) -> bool:
    """A model holds the last observation as it saw it, and as the environment gave it.

    Without VecNormalize, an off-policy model holds the one before as the latter. So there it takes
    an observation that the environment could not have given.
    """
    if data.get("_last_original_obs") is None or data.get("_last_obs") is None:
        return False
    seen, raw = (parts_by_key(data[name]) for name in ("_last_obs", "_last_original_obs"))
    if isinstance(policy, ActorCriticPolicy):
        return not all(np.array_equal(seen[key], raw[key]) for key in seen)
    parts = getattr(policy.observation_space, "spaces", {WHOLE: policy.observation_space})
    return any(
        seen[key].dtype != raw[key].dtype
        or (all(map(part.contains, raw[key])) and not all(map(part.contains, seen[key])))
        for key, part in parts.items()
    )
