"""The loader module of the MLflow model. Saved models name it, so it cannot move."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space

from runner.policy.policy_file import load_policy


class PolicyModel:
    """Raw observations in; deterministic actions, in the environment's units, out."""

    def __init__(self, policy: BasePolicy) -> None:
        self.policy = policy

    def get_raw_model(self) -> BasePolicy:
        return self.policy

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> np.ndarray:
        observations = _conform(model_input, self.policy.observation_space, "The observations")
        return self.policy.predict(observations, deterministic=True)[0]


def _conform(values: Any, space: spaces.Space[Any], what: str) -> Any:
    """One observation, or a batch, in the shape and type of `space`."""
    if isinstance(space, spaces.Dict):
        if isinstance(values, list) and values and isinstance(values[0], Mapping):
            values = pd.DataFrame(values)
        if not isinstance(values, Mapping | pd.DataFrame) or any(k not in values for k in space):
            raise ValueError(f"{what} must be a dict or a DataFrame with the keys {list(space)}.")
        return {key: _conform(values[key], space[key], f"{what} '{key}'") for key in space}

    if isinstance(values, Mapping):  # named columns, or one named batch
        columns = list(values.values())
        values = columns[0] if len(columns) == 1 else np.stack(columns, axis=-1)
    is_table = isinstance(values, pd.DataFrame | pd.Series)
    array = np.asarray(values)
    if array.dtype == object:  # cells that hold arrays
        array = np.array(array.tolist())
    shape = space.shape or ()
    array = np.atleast_1d(array) if shape == (1,) else array
    shapes = [shape]
    if is_image_space(space):  # SB3 takes either channel order
        shapes.append((*shape[1:], shape[0]))
    is_flat = array.ndim in (1, 2) and array.size == len(array) * np.prod(shape)
    if is_table and array.shape[1:2] == (1,) and array.shape[2:] in shapes:
        array = array[:, 0]
    elif is_flat and len(shapes) == 1 and (is_table or array.shape != shape):
        array = array.reshape(len(array), *shape)
    if array.shape not in shapes and array.shape[1:] not in shapes:
        raise ValueError(
            f"{what} have shape {array.shape}. The policy takes one of shape {shape}, "
            "or a batch with one in each row."
        )
    if not np.isfinite(array.astype(np.float32, copy=False)).all():
        raise ValueError(f"{what} hold NaN or infinity.")
    return array.astype(space.dtype)


def _load_pyfunc(path: str) -> PolicyModel:
    """What `mlflow.pyfunc.load_model` calls, with the path of the model's policy.zip."""
    return PolicyModel(load_policy(Path(path), torch.device("cpu")))
