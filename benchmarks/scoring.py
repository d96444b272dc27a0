"""Scoring a run's policies under stock SB3, on episodes whose seeds no run has seen."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC

from runner.devices.resolve import resolve_device
from runner.envs.factory import EnvFactory
from runner.envs.limits import Limits
from runner.evaluation.saved_reward import encoder_trains_on, seeing_policy
from runner.policy.architecture import limits_of
from runner.policy.policy_file import described_angles, load_policy
from runner.policy.vision import Vision
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from runner.training.build import build_setup, encoded, usual_clone
from runner.training.prepare import Inputs

FRESH_SEEDS = np.arange(50_000, 50_050).reshape(5, 10)  # a row is played side by side


def scores(
    folder: RunFolder, measure: str, episodes: int = FRESH_SEEDS.size
) -> dict[str, float | None]:
    """Of the cloned start, of policy.zip and of the last policy.

    `measure` is the "score", "success" in the end, or the "best" reward of an episode.
    """
    torch.set_num_threads(1)
    result, config = folder.read_result(), folder.read_config()
    envs = [gymnasium.make(config.env.id, **config.env.kwargs) for _ in FRESH_SEEDS[0]]
    checkpoint = Checkpoints(folder.checkpoints).load_latest()
    kind = SAC if checkpoint["policy"]["description"]["learner"] == "sac" else PPO
    model = kind.load(folder.policy_file, device="cpu")
    limits = limits_of(load_policy(folder.policy_file, torch.device("cpu")))

    def figure() -> float:
        habits = config.policy.history, config.policy.chunk, limits
        rows = FRESH_SEEDS[: episodes // len(envs)]
        found = [each for seeds in rows for each in _play(model, envs, seeds, *habits)]
        if measure == "success":
            return float(np.mean([episode[-1][1]["is_success"] for episode in found]))
        total = max if measure == "best" else sum
        mean = float(np.mean([total(reward for reward, _ in episode) for episode in found]))
        if measure == "best":
            return mean
        return (mean - result.random_return) / (result.expert_return - result.random_return)

    by_step = {result.policy_step: figure()}
    others = {result.steps: checkpoint["policy"]["weights"], 0: _start(folder, checkpoint)}
    for step, weights in others.items():
        if weights and step not in by_step:
            model.policy.load_state_dict(weights)
            by_step[step] = figure()
    steps = {"cloned_start": 0, "saved": result.policy_step, "last": result.steps}
    return {name: by_step.get(step) for name, step in steps.items()}


def _start(folder: RunFolder, checkpoint: dict[str, Any]) -> dict[str, torch.Tensor] | None:
    """Selection keeps it, in the units of training."""
    if not (start := (checkpoint["selector"] or {}).get("cloned")):
        return None
    config = folder.read_config()
    task, clone = EnvFactory(config.env).describe(), folder.read_info().clone_search.chosen
    choice = resolve_device("cpu")
    shares = encoder_trains_on(checkpoint)
    vision = None if shares else Vision.of(seeing_policy(checkpoint), choice.device)
    angles = described_angles(checkpoint["policy"]["description"])
    layout = {"vision": vision, "shares_encoder": shares, "angles": angles}
    inputs = Inputs(config, choice, None, task, None, stored=checkpoint, **layout)
    clone = clone or usual_clone(config)
    setup = build_setup(inputs, *encoded(inputs, clone)[:2], clone)
    return setup.policy.copy(start["weights"]).exported_weights()


def _play(
    model: Any,
    envs: list[gymnasium.Env],
    seeds: np.ndarray,
    history: int,
    chunk: int,
    limits: Limits | None,
) -> list[list[tuple[float, dict[str, Any]]]]:
    """Each episode's rewards and infos."""
    firsts = (env.reset(seed=int(seed))[0] for env, seed in zip(envs, seeds, strict=True))
    seen = {i: deque([first] * history, history) for i, first in enumerate(firsts)}
    episodes, last = [[] for _ in envs], [np.nan] * len(envs)
    while seen:
        windows = [np.array(each) if history > 1 else each[0] for each in seen.values()]
        if isinstance(windows[0], dict):
            batch = {key: np.array([each[key] for each in windows]) for key in windows[0]}
        else:
            batch = np.array(windows)
        for i, actions in zip(list(seen), model.predict(batch, deterministic=True)[0], strict=True):
            for action in actions if chunk > 1 else [actions]:
                if limits:
                    action = last[i] = limits.applied(action, last[i])
                observation, reward, terminated, truncated, info = envs[i].step(action)
                seen[i].append(observation)
                episodes[i].append((reward, info))
                if terminated or truncated:
                    del seen[i]
                    break
    return episodes
