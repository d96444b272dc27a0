"""What a run has built by the time that it comes to its algorithm and its learner."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import nn

from runner.config.schema import LearnerSettings
from runner.data.encoder import Encoder
from runner.devices.graphs import Graphs
from runner.envs.task import Task
from runner.learners.update import UpdatePath
from runner.policy.policy import Policy
from runner.policy.shared_encoder import feature_encoder
from runner.runs.record import Clone


@dataclass(frozen=True)
class Setup:
    task: Task
    policy: Policy  # the one that is trained
    critic: nn.Module | None  # from `Learner.build_critic`
    learner: LearnerSettings
    on_policy: bool  # the learner's
    path: UpdatePath
    graphs: Graphs
    generator: torch.Generator  # for every random draw on the device
    n_envs: int
    total_steps: int  # of training
    most_rows: int  # that those steps can take in a buffer
    robot: bool  # it gets no random action, and no update holds up an episode
    pretrained: bool  # the actor starts from a saved policy
    clone: Clone  # how it is cloned, if it is
    reward: nn.Module | None  # an earlier run's

    @cached_property
    def features(self) -> Encoder:
        """Of what a discriminator reads: with a shared image encoder, features and no images."""
        encoder = self.policy.encoder
        return feature_encoder(encoder, self.task) if self.policy.io.shares_encoder else encoder
