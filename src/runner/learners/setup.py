"""What a run has built by the time that it comes to its algorithm and its learner."""

from dataclasses import dataclass

import torch
from torch import nn

from runner.config.schema import LearnerSettings
from runner.devices.graphs import Graphs
from runner.envs.task import Task
from runner.learners.update import UpdatePath
from runner.policy.policy import Policy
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
