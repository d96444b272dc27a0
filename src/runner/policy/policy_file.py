"""policy.zip: a stock SB3 model, with a description that lets us open it without pickle."""

import hashlib
import io
import json
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from runner.devices.transfer import to_numpy
from runner.envs.limits import Limits
from runner.envs.spaces import Angle, Space
from runner.envs.window import Window
from runner.errors import InputError
from runner.policy.architecture import Architecture, idle_optimisers
from runner.policy.policy import Policy
from runner.runs.folder import check_format
from runner.runs.record import FORMAT_VERSION
from runner.system.files import atomic_path

DESCRIPTION = "gail_runner.json"
_SPACES = ("observation_space", "action_space")
_DAMAGE = zipfile.BadZipFile, pickle.UnpicklingError, KeyError, ValueError, RuntimeError


def save_policy(policy: Policy, step: int, path: Path) -> None:
    model = policy.io.exported.model(torch.device("cpu"), **policy.arguments)
    model.policy.load_state_dict(policy.exported_weights())
    model.num_timesteps = step
    with atomic_path(path) as scratch:
        with scratch.open("wb") as file, idle_optimisers():
            model.save(file)
        with zipfile.ZipFile(scratch, "a") as archive:
            content = {"format_version": FORMAT_VERSION, **describe_policy(policy)}
            archive.writestr(DESCRIPTION, json.dumps(content))


def describe_policy(policy: Policy) -> dict[str, Any]:
    """The exported policy's architecture as plain data."""
    values = _with_spaces_described(policy.io.exported)
    if window := values.pop("window"):
        values["window"] = _with_spaces_described(window)
    if limits := values.pop("limits"):
        values["limits"] = limits.described()
    values["angles"] = [list(angle) for angle in values["angles"]]
    return {key: v for key, v in values.items() if v or key not in ("encoded_images", "angles")}


def _with_spaces_described(holder: Architecture | Window) -> dict[str, Any]:
    values = {each.name: getattr(holder, each.name) for each in fields(holder)}
    return values | {key: _describe(values[key]) for key in _SPACES}


def described_window(description: Mapping[str, Any]) -> Window | None:
    if not (window := description.get("window")):
        return None
    return Window(window["history"], window["chunk"], *described_spaces(window))


def described_angles(description: Mapping[str, Any]) -> tuple[Angle, ...]:
    return tuple(map(Angle._make, description.get("angles", ())))


def described_spaces(description: Mapping[str, Any]) -> list[Space]:
    """Of observations and of actions."""
    return [_rebuild(description[key]) for key in _SPACES]


def has_flat_images(description: Mapping[str, Any]) -> bool:
    return bool(description.get("flat_images", Architecture.flat_images))


def build_policy(
    description: Mapping[str, Any], weights: Mapping[str, torch.Tensor], device: torch.device
) -> BasePolicy:
    rebuilt: dict[str, Any] = dict(zip(_SPACES, described_spaces(description), strict=True))
    limits = (stored := description.get("limits")) and Limits.from_description(stored)
    extras = {"window": described_window(description), "limits": limits}
    rebuilt |= extras | {"angles": described_angles(description)}
    policy = Architecture(**{**description, **rebuilt}).policy(device)
    policy.load_state_dict(weights)
    return policy


def load_policy(path: Path, device: torch.device) -> BasePolicy:
    """Reads JSON and tensors only. SB3's own `load` would unpickle the file."""
    with _opened(path) as archive:
        description = json.loads(archive.read(DESCRIPTION))
        check_format(description.pop("format_version"), path)
        file = io.BytesIO(archive.read("policy.pth"))
        return build_policy(description, torch.load(file, "cpu", weights_only=True), device)


def policy_step(path: Path) -> int:
    """The step of training that the policy is from."""
    with _opened(path) as archive:
        return int(json.loads(archive.read("data"))["num_timesteps"])


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist. A run writes it when it finishes: "
            f"python -m runner resume={path.parent}"
        ) from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is no policy of gail-runner ({type(error).__name__}). "
            "Restore it from a copy."
        ) from None


def weights_sha256(weights: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(to_numpy(weights[name]).tobytes())
    return digest.hexdigest()


def _describe(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"Dict": [[key, _describe(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Box):
        low, high = (
            bound.flat[0].item() if (bound == bound.flat[0]).all() else bound.tolist()
            for bound in (space.low, space.high)
        )
        return {"Box": [low, high, space.shape, np.dtype(space.dtype).name]}
    if isinstance(space, spaces.MultiDiscrete):
        return {"MultiDiscrete": space.nvec.tolist()}
    if isinstance(space, spaces.Discrete):
        return {"Discrete": int(space.n)}
    return {"MultiBinary": int(np.prod(space.shape or ()))}


def _rebuild(description: dict[str, Any]) -> Space:
    ((kind, value),) = description.items()
    if kind == "Dict":
        return spaces.Dict([(key, _rebuild(part)) for key, part in value])
    if kind == "Box":
        low, high, shape, dtype = value
        low, high = (np.full(shape, bound, dtype) for bound in (low, high))
        return spaces.Box(low, high, dtype=dtype)
    simple: list[Any] = [spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary]
    return {space.__name__: space for space in simple}[kind](value)
