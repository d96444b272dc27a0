"""Fine-tuning a mediocre imitator, and training a new learner on AIRL's reward."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

import runner
from common import header, row, write_csv
from runner.evaluation.saved_policy import open_policy
from runner.runs.folder import RunFolder

QUIET = {"device": "cpu", "tracking.enabled": False, "checkpoint.every": 0}


def weak_swing(env: gymnasium.Env, observation: np.ndarray) -> np.ndarray:
    """It swings up and balances, but with a fifth of the torque that it has."""
    cos, sin, speed = observation
    pumping = speed * (15 * (1 - cos) - speed**2 / 2)
    return np.clip([-10 * np.arctan2(sin, cos) - 2 * speed if cos > 0.85 else pumping], -0.4, 0.4)


def weak_landing(env: gymnasium.Env, observation: np.ndarray) -> np.ndarray:
    """Gymnasium's controller, which believes the pad to be well to the side of where it is."""
    return heuristic(env, observation + np.float32([0.5, 0, 0, 0, 0, 0, 0, 0]))


# The environment, its mediocre demonstrator, an expert's return, the steps of both stages, and
# those between two evaluations of the second.
TASKS: dict[str, tuple[str, Callable[..., np.ndarray], float, int, int, int]] = {
    "pendulum": ("Pendulum-v1", weak_swing, -150, 4000, 8000, 200),
    "lander": ("LunarLanderContinuous-v3", weak_landing, 280, 5000, 100_000, 5000),
}


def demonstrate(env_id: str, act: Callable[..., np.ndarray]) -> dict[str, np.ndarray]:
    env, rows = gymnasium.make(env_id), []
    for seed in range(50):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = np.float32(act(env, observation))
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, following, reward, terminated, truncated))
            observation, ended = following, terminated or truncated
    names = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def trained(folder: Path, env_id: str, demos: Any, settings: dict[str, Any]) -> RunFolder:
    if not RunFolder(folder).read_result():
        runner.train(env_id, demos, QUIET | settings, folder)
    return RunFolder(folder)


def fine_tuning(name: str, seed: int, out: Path, extra: dict[str, Any]) -> list[str]:
    env_id, demonstrator, expert, imitating, steps, every = TASKS[name]
    demos = demonstrate(env_id, demonstrator)
    settings = {"seed": seed, "total_steps": imitating, "eval.every": 0, "policy.every": imitating}
    first = trained(out / f"{name}-imitated-{seed}", env_id, demos, settings)
    result = first.read_result()
    level = result.expert_return
    settings = {"seed": seed, "algo": "rl", "total_steps": steps, "eval.every": every}
    settings |= {"eval.interim_episodes": 20, "policy.select": "last"}  # the curves are measured
    tuning = settings | {"init_from": first.path} | extra

    def passed(rows: list[dict[str, float]]) -> bool:
        return rows[-1].get("eval/return_mean", -np.inf) > level

    tuned = trained(out / f"{name}-tuned-{seed}", env_id, demos, tuning)
    scratch = out / f"{name}-scratch-{seed}"
    if not RunFolder(scratch).read_result():  # it is needed only until it passes the demonstrator
        runner.train(env_id, demos, QUIET | settings, scratch, [lambda row: not passed([row])])
    curves = [
        {row["shaping_steps"]: row["eval/return_mean"] for row in rows if "eval/return_mean" in row}
        for rows in (tuned.read_metrics(), RunFolder(scratch).read_metrics())
    ]
    returns = np.array([level, *curves[0].values()])
    demonstrated, *scores = (returns - result.random_return) / (expert - result.random_return)
    passing = (
        next((str(step) for step, value in list(curve.items())[1:] if value > level), "never")
        for curve in curves
    )
    return [*(f"{s:.2f}" for s in (demonstrated, scores[0], min(scores), scores[-1])), *passing]


def transfer(seed: int, out: Path, extra: dict[str, Any]) -> list[str]:
    task = "Pendulum-v1", "bundled:pendulum"
    settings = {"seed": seed, "total_steps": 8000, "eval.every": 0, "eval.episodes": 50}
    heavy = {"env.kwargs.g": 14.0}
    results = []
    for state_only in (False, True):
        airl = {"algo": "airl", "algo.state_only": state_only, "policy.select": "last"} | extra
        first = trained(out / f"airl-{state_only}-{seed}", *task, settings | airl)
        again = settings | {"algo": "rl", "reward_from": first.path}
        results.append(trained(out / f"again-{state_only}-{seed}", *task, again).read_result())
    moved = trained(out / f"moved-{seed}", *task, again | heavy).read_result()
    with open_policy(first.path, changes=heavy) as policy:
        old = policy.evaluate()
    return [*(f"{r.score:.2f}" for r in results), *(f"{r.return_mean:.0f}" for r in (moved, old))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[*TASKS, "transfer"])
    parser.add_argument("--out", type=Path, default=Path("outputs/reuse"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--settings", type=json.loads, default={}, help="further ones, as JSON")
    arguments = parser.parse_args()
    rest = arguments.out, arguments.settings
    if arguments.what == "transfer":
        names = ["On g(s, a)", "On g(s)", "Heavier: new return", "Heavier: old return"]
        rows = [transfer(seed, *rest) for seed in arguments.seeds]
    else:
        names = ["Demonstrator", "Start", "Lowest", "End", "Steps to pass", "From nothing"]
        rows = [fine_tuning(arguments.what, seed, *rest) for seed in arguments.seeds]
    header("Seed", *names)
    for seed, cells in zip(arguments.seeds, rows, strict=True):
        row(seed, *cells)
    seeds = zip(arguments.seeds, rows, strict=True)
    figures = [{"Seed": seed, **dict(zip(names, cells, strict=True))} for seed, cells in seeds]
    write_csv(arguments.out / f"{arguments.what}.csv", figures)


if __name__ == "__main__":
    main()
