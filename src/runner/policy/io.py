"""What the SB3 policy takes and gives: normalised in training, raw once it is exported."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from torch import Tensor

from runner.config.schema import LearnerSettings
from runner.data.encoder import Encoder
from runner.data.transitions import Obs
from runner.devices.transfer import to_device, to_numpy
from runner.envs.spaces import (
    WHOLE,
    ObservationCodec,
    Space,
    as_chw,
    categories,
    channels_first,
    has_pixels,
)
from runner.envs.task import Task
from runner.policy.architecture import Architecture
from runner.policy.extractor import IMAGE_FEATURES
from runner.policy.vision import Vision

Weights = dict[str, Tensor]

_CPU = torch.device("cpu")
_FIRST_LAYERS = {  # those that read the features
    "sac": [
        "actor.latent_pi.0",
        *(f"critic{of}.qf{i}.0" for of in ("", "_target") for i in (0, 1)),
    ],
    "ppo": ["mlp_extractor.policy_net.0", "mlp_extractor.value_net.0"],
}
_OWNERS = {
    "sac": ["actor.", "critic.", "critic_target."],
    "ppo": ["", "pi_", "vf_"],
}  # of extractors


class PolicyIo:
    """The two policies have the same tensors. They differ by a change of units, which `fold` makes,
    and by what it adds: any frozen image encoder, and the units that turn residuals into actions.

    A user's features extractor has no first layer that we know of, so it gets the space
    and the tensors that SB3 would give it.
    """

    def __init__(
        self,
        sb3_class: str,
        settings: LearnerSettings,
        encoder: Encoder,
        task: Task,
        vision: Vision | None = None,
        shares_encoder: bool = False,
    ) -> None:
        """`task` is as the encoder sees it, and so has features where `vision` reads images."""
        self.encoder, self.vision, self.shares_encoder = encoder, vision, shares_encoder
        self._codec = codec = encoder.observations
        self.is_custom = settings.features_extractor_class is not None

        layers = settings.layers() if settings.net_arch == "auto" else settings.net_arch
        if isinstance(layers, dict) and sb3_class == "ppo":
            layers = {"pi": layers["pi"], "vf": layers[settings.critic_key]}

        def architecture(parts: dict[str, Space], action_space: Space) -> Architecture:
            return Architecture(
                sb3_class,
                spaces.Dict(list(parts.items())) if codec.is_dict else parts[WHOLE],
                action_space,
                layers,
                settings.activation_fn,
                settings.features_extractor_class,
                settings.features_extractor_kwargs,
                codec.flat_images,
                task.window,
                task.limits,
                list(codec.image_shapes) if shares_encoder else None,
            )

        trained = self._as_exported(codec)
        for key, part in () if self.is_custom else codec.vectors.items():
            is_as_given = not part.flatten.categories and part.size == part.flatten.size
            shape = (is_as_given and part.space.shape) or (part.size,)
            trained[key] = spaces.Box(-np.inf, np.inf, shape, np.float32)
        self._spaces, self._sums = trained, None
        if self.is_custom and len(codec.older):  # what undoes a history's differences
            self._sums = to_device(np.linalg.inv(codec.differences()), encoder.device).float()
        actions = encoder.actions
        scaled = spaces.Box(-1, 1, (actions.size,)) if actions.continuous else actions.space
        self.trained = architecture(trained, scaled)
        exported = architecture(self._as_exported(task.with_images.codec), actions.space)
        images = vision.keys if vision else exported.encoded_images
        self.exported = replace(exported, encoded_images=images, angles=task.angles)
        if residual := encoder.residual:
            sizes = {"pi": residual.widened(settings.layers()), "qf": settings.layers("qf")}
            self.exported = replace(self.exported, net_arch=sizes)

    def _as_exported(self, codec: ObservationCodec) -> dict[str, Space]:
        parts = dict(codec.parts)
        for key, part in codec.parts.items():
            shape = part.shape or ()
            if has_pixels(part) and (
                key in codec.image_shapes or (self.is_custom and not codec.flat_images)
            ):
                parts[key] = spaces.Box(0, 255, channels_first(shape), np.uint8)
            elif has_pixels(part):  # too small for SB3's CNN, so it must not take it for an image
                parts[key] = spaces.Box(0, 255, shape, np.float32)
            elif isinstance(part, spaces.Box) and not shape:  # SB3 needs an axis
                parts[key] = spaces.Box(part.low[None], part.high[None], dtype=part.dtype.type)
        return parts

    def __call__(self, obs: Obs) -> Any:
        """`obs` as the policy in training takes it."""
        vector = self.encoder.normaliser.undo(obs.vector) if self.is_custom else obs.vector
        vector = vector if self._sums is None else vector @ self._sums
        parts = {}
        for key, space in self._spaces.items():
            if part := self._codec.vectors.get(key):
                parts[key] = _unflattened(vector[:, part.columns], part.space, space)
            else:
                parts[key] = obs.images[key] if has_pixels(space) else obs.images[key][:, 0]
        return parts if self._codec.is_dict else parts[WHOLE]

    def features(self, network: Any, obs: Obs) -> Tensor:
        """(N, ·) what the network's features extractor makes of `obs`."""
        if not (self.is_custom or obs.images):
            return obs.vector
        return BaseModel.extract_features(network, self(obs), network.features_extractor)

    def fold(self, weights: Weights, undo: bool = False) -> Weights:
        """A copy on the CPU for the exported policy or, with `undo`, for the one in training."""
        weights = {name: tensor.cpu().clone() for name, tensor in weights.items()}
        self._fold_residual(weights)
        self._fold_normaliser(weights, undo)
        for name, tensor in self.vision.weights().items() if self.vision else ():
            for key in (
                f"{owner}features_extractor.{name}" for owner in _OWNERS[self.trained.learner]
            ):
                weights.pop(key) if undo else weights.update({key: tensor.cpu().clone()})
        actions = self.encoder.actions
        if actions.continuous and self.trained.learner == "ppo":  # SB3's SAC rescales by itself
            centre, radius = (to_device(x, _CPU).float() for x in (actions.centre, actions.radius))
            weight, bias = weights["action_net.weight"], weights["action_net.bias"]
            if undo:
                weight.div_(radius[:, None])
                bias.sub_(centre).div_(radius)
            else:
                weight.mul_(radius[:, None])
                bias.mul_(radius).add_(centre)
            weights["log_std"].add_(radius.log(), alpha=-1 if undo else 1)
        return weights

    def _fold_residual(self, weights: Weights) -> None:
        """It is never undone: a run that starts from this policy takes it as one of actions."""
        if residual := self.encoder.residual:
            names = [
                n.removesuffix(".bias") for n in weights if re.fullmatch(r"actor\..*\.bias", n)
            ]
            *hidden, mean, log_std = ((weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in names)
            for name, layer in zip(names, residual.folded(hidden, mean, log_std), strict=True):
                weights[f"{name}.weight"], weights[f"{name}.bias"] = layer

    def _fold_normaliser(self, weights: Weights, undo: bool) -> None:
        """W (x − m) / d + b = (W / d) x + b − (W / d) m, where x may hold differences."""
        if self.is_custom or not self._codec.size:
            return
        normaliser = self.encoder.normaliser
        mean, deviation = to_numpy(normaliser.mean), to_numpy(normaliser.deviation)
        if undo:  # x = (x̂ + m / d) / (1 / d)
            mean, deviation = -mean.astype(float) / deviation, 1 / deviation.astype(float)
        # SB3 lays the features out key by key, and gives every image the same number.
        image_width = self.trained.features_extractor_kwargs.get("cnn_output_dim", 256)
        image_width = IMAGE_FEATURES if self.shares_encoder else image_width
        is_vector = np.concatenate(
            [
                np.full(self._codec.vectors[key].size, True)
                if key in self._codec.vectors
                else np.full(image_width, False)
                for key in self._codec.parts
            ]
        )
        columns = np.flatnonzero(is_vector)
        differences = self._codec.differences() if len(self._codec.older) else np.empty(0)
        for layer in _FIRST_LAYERS[self.trained.learner]:
            weight = to_numpy(weights[f"{layer}.weight"]).astype(np.float64)
            if undo and len(self._codec.older):
                weight[:, columns] = np.linalg.solve(differences, weight[:, columns].T).T
            # Rounded before the bias is: a large mean would magnify the difference.
            weight[:, columns] = (weight[:, columns] / deviation).astype(np.float32)
            bias = to_numpy(weights[f"{layer}.bias"]) - (weight[:, columns] * mean).sum(axis=1)
            if not undo and len(self._codec.older):
                weight[:, columns] = weight[:, columns] @ differences.T
            for name, values in (("weight", weight), ("bias", bias)):
                weights[f"{layer}.{name}"] = to_device(values, _CPU).float()


def _unflattened(columns: Tensor, own: Space, space: Space) -> Tensor:
    """The columns of a part whose space is `own` in the environment, as a batch of `space`."""
    shape = space.shape or ()
    if sizes := categories(space):
        return torch.stack([hot.argmax(1) for hot in columns.split(sizes, 1)], 1).view(-1, *shape)
    if np.dtype(space.dtype).kind != "f":
        columns = columns.round()  # undoing the normaliser is not exact
    if has_pixels(space):
        return as_chw(columns.reshape(-1, *own.shape or ()), shape)
    return columns.reshape(-1, *shape)
