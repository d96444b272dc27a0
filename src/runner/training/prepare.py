"""The first stage of a run: from its settings to a device, an environment and demonstrations."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, chdir, closing
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from runner import demos as demonstrations
from runner.config.paths import anchored
from runner.config.registry import plugin_classes
from runner.config.schema import RunConfig, Source
from runner.demos import Demonstrations
from runner.devices.determinism import determinism
from runner.devices.generators import own_generators
from runner.devices.resolve import Choice, free_memory, resolve_device
from runner.envs.factory import Env, EnvFactory
from runner.envs.instances import Instances
from runner.envs.pool import Step
from runner.envs.probe import load_probe, take_probe
from runner.envs.spaces import Angle, ObservationCodec
from runner.envs.tally import Tally
from runner.envs.task import Task
from runner.evaluation.saved_reward import encoder_trains_on
from runner.learners.update import graph_obstacle, is_small_mlp
from runner.policy.extractor import IMAGE_FEATURES
from runner.policy.vision import Vision
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from runner.runs.record import RunInfo
from runner.system.console import log_level
from runner.system.signals import StopRequest
from runner.training.callbacks import Callback
from runner.training.checks import checked_task
from runner.training.encoding import shares_encoder, wants_encoder
from runner.training.resuming import added_episodes, stored_episodes, warn_of_unused_files
from runner.training.reuse import inheritance
from runner.training.robot import action_limits

_CPU = Choice(torch.device("cpu"), "a network this small trains faster there than on a GPU")


@dataclass(frozen=True)
class Launch:
    """What a run is given besides its settings."""

    stop: StopRequest
    name: str | None = None  # what sets a job apart in its sweep
    overrides: Sequence[str] = ()  # as typed, for the record
    sweep: dict[str, Any] | None = None  # "path" and "parent_run_id"
    source: Source = field(default_factory=Source)
    callbacks: Sequence[Callback] = ()  # besides those that the settings name
    progress_bar: bool = True  # False for a run that is one of many
    env_function: Callable[..., Env] | None = None  # in place of env.id
    demo_arrays: Any = None  # in place of demos.path
    reread: bool = False  # accept another reading of the demonstrations than an earlier reader's


@dataclass(frozen=True)
class Inputs:
    config: RunConfig  # with the architecture of the policy in init_from
    choice: Choice
    instances: Instances
    task: Task
    demos: Demonstrations | None
    demos_sha256: str | None = None
    checkpoint: dict[str, Any] | None = None
    start: BasePolicy | None = None  # from init_from
    stored: Mapping[str, Any] | None = None  # a normaliser and a reward, as in a checkpoint
    episodes: Sequence[str] = ()  # the digests of the demonstrations',
    added: int = 0  # and how many of them this resume brings
    vision: Vision | None = None  # the frozen image encoder,
    needs_encoder: bool = False  # and whether that is yet to be trained
    shares_encoder: bool = False  # whether there is one that trains on instead
    angles: tuple[Angle, ...] = ()  # that the networks read as a sine and a cosine


def prepare(
    config: RunConfig,
    folder: RunFolder,
    info: RunInfo,
    launch: Launch,
    resources: ExitStack,
    tally: Tally,
    announce: Callable[[Task, int], None],
) -> Inputs:
    """Whatever it changes in the process is put back when `resources` close."""
    seed, enter = config.seed or 0, resources.enter_context
    enter(determinism(config.determinism))
    choice = _CPU if config.device == "auto" else resolve_device(config.device)
    enter(own_generators(seed, choice.device))
    if "chdir" in launch.source.hydra_job:
        config = config.changed({"demos.path": anchored(config.demos.path)})
        enter(chdir(folder.path))

    instances = enter(closing(Instances(EnvFactory(config.env, launch.env_function), tally)))
    task = checked_task(config, instances, choice.device, announce, is_new=not info.device)
    checkpoint = Checkpoints(folder.checkpoints).load_latest()
    config, task, start, stored, seeing, angles = inheritance(config, task, checkpoint)
    encodes = bool(seeing) or (not (start or stored) and wants_encoder(config, task))
    shares = encoder_trains_on(checkpoint) if checkpoint else shares_encoder(config, task)
    shares = shares and not encodes
    if info.device and folder.probe_file.exists():
        probe: Step | None = load_probe(folder.probe_file)
    else:
        probe = take_probe(instances, task, seed, config.algo.learns_from_probe())
    task = replace(task, probe=probe)
    if config.device == "auto":  # only now is the network's size known
        choice = automatic_device(config, task, info.device and info.device["name"], encodes)
        enter(own_generators(seed, choice.device))

    demos, sha256, added = _demonstrations(config, task, choice.device, folder, info, launch)
    task = replace(task, limits=action_limits(config.env, task.action_space, demos))
    episodes = demos.episode_digests() if demos else []
    if demos and config.policy.history == config.policy.chunk == 1:
        demos = replace(demos, whole=None)
    found = demos, sha256, checkpoint, start, stored, episodes, added
    images = Vision.of(seeing, choice.device), encodes and not seeing, shares
    return Inputs(config, choice, instances, task, *found, *images, angles)


def _demonstrations(
    config: RunConfig,
    task: Task,
    device: torch.device,
    folder: RunFolder,
    info: RunInfo,
    launch: Launch,
) -> tuple[Demonstrations | None, str | None, int]:
    """With their hash, and the number of episodes that a resume adds."""

    def load(config: RunConfig, settled: bool, arrays: Any) -> tuple[Any, str | None]:
        """A hash that is `settled` also settles which action goes with which row."""
        if settled and not config.demos.actions:
            config = config.changed({"demos.actions": "current"})
        demos = load_demonstrations(config, task, device, arrays)
        return demos, None if demos is None else demos.sha256()

    known = bool(info.device and not launch.reread)
    demos, sha256 = load(config, known, launch.demo_arrays)
    if not known or sha256 == info.demos_sha256:
        if known:
            warn_of_unused_files(config, folder)
        return demos, sha256, 0
    before = stored_episodes(folder, info, lambda saved: load(saved, True, None))
    added = added_episodes(before, demos, info, sha256, config)
    with log_level("runner", logging.ERROR):  # it has all been said
        return *load(config, False, launch.demo_arrays), added


def automatic_device(config: RunConfig, task: Task, before: Any, encodes: bool = False) -> Choice:
    """What device=auto means. `before` is the device that a resumed run was on."""
    codec = ObservationCodec(spaces.Box(-1, 1, (IMAGE_FEATURES,))) if encodes else task.codec
    graphed = not graph_obstacle(config.learner, *plugin_classes(config))
    is_small = is_small_mlp(config.learner, codec, graphed) and not task.on_gpu
    return _CPU if is_small and not str(before).startswith("cuda") else resolve_device("auto")


def load_demonstrations(
    config: RunConfig, task: Task, device: torch.device, arrays: Any = None
) -> Demonstrations | None:
    """Under algo=rl they are optional, and only give the score its scale."""
    if arrays is None:
        config.check_demos_path()
        if config.demos.path is None:
            return None
    return demonstrations.load(
        *(config.demos, task, config.seed or 0),
        need_actions="actions" in config.algo.needs(),
        device_bytes=free_memory(device) if arrays is None else None,
        arrays=arrays,
        keep_whole=True,
    )
