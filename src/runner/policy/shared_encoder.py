"""An image encoder that trains on, and that actor, critics and discriminator all read.

It lives in the SB3 policy's features extractors, so every copy of a policy has its own. A saved
run looks like one whose encoder was frozen, and its reward is one of features too.
"""

from typing import Any

import numpy as np
import torch

from runner.data.encoder import Encoder
from runner.data.transitions import Transitions
from runner.devices.transfer import to_numpy
from runner.envs.task import Task
from runner.nn.normaliser import Normaliser
from runner.policy.frames import WHITENED_FRAMES, fit_whitening
from runner.policy.policy import Policy
from runner.policy.vision import with_features


def whiten(policy: Policy, demonstrated: Transitions) -> None:
    """The actor's encoders. A learner hands them on to its critics."""
    some = demonstrated[:: 1 + len(demonstrated) // WHITENED_FRAMES].obs.images
    encoders: Any = policy.actor.flat.module.get_submodule("features_extractor.encoders")
    for encoder, frames in zip(encoders, some.values(), strict=True):
        fit_whitening(encoder, encoder.small(frames))


def feature_encoder(encoder: Encoder, task: Task) -> Encoder:
    """For the same task with features in place of its images. Those are not normalised."""
    own = encoder.observations
    codec = with_features(task, list(own.image_shapes)).codec
    mean, deviation, columns = np.zeros(codec.size), np.ones(codec.size), own.columns_in(codec)
    mean[columns], deviation[columns] = map(to_numpy, encoder.normaliser.buffers())
    normaliser = Normaliser(mean, deviation, encoder.device)
    return Encoder(codec, encoder.actions, normaliser, encoder.device)


@torch.no_grad()
def as_features(policy: Policy, batch: Transitions, with_next: bool) -> Transitions:
    """In the layout of `feature_encoder`. Without `with_next`, the next state is the state."""
    module = policy.actor.flat.module
    now = policy.io.features(module, batch.obs)
    then = policy.io.features(module, batch.next_obs) if with_next else now
    return batch.with_observations(now, then)
