"""The README's film and learning curve. `make pictures` runs it, with the box2d and video extras.

GAIL learns to land from ten episodes of Gymnasium's own controller. Cloning is off, because a clone
would land from the first step on, and the curve would be flat.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image, ImageDraw

import runner

TASK, SEEDS = "LunarLanderContinuous-v3", [0, 1, 2, 3, 4]
EPISODES, STEPS = 10, 30_000
FILMED = [1000, 1001, 1002]  # the seeds of episodes that no run has seen
SIZE, EVERY = (300, 200), 4  # of a frame, and the steps from one to the next

Actor = Callable[[np.ndarray], np.ndarray]


def frames(actor: Actor, seed: int) -> list[Image.Image]:
    with gymnasium.make(TASK, render_mode="rgb_array") as env:
        (observation, _), ended, found, step = env.reset(seed=seed), False, [], 0
        while not ended:
            frame = env.render()  # at every step, because that moves the exhaust
            if step % EVERY == 0:
                found.append(Image.fromarray(frame).resize(SIZE, Image.Resampling.LANCZOS))
            observation, _, terminated, truncated, _ = env.step(actor(observation))
            ended, step = terminated or truncated, step + 1
    return found


def film(actors: dict[str, Actor], out: Path) -> None:
    pictures = []
    for seed in FILMED:
        sides = {label: frames(actor, seed) for label, actor in actors.items()}
        for index in range(max(map(len, sides.values()))):
            picture = Image.new("RGB", (len(sides) * (SIZE[0] + 4) - 4, SIZE[1]), "grey")
            for column, (label, side) in enumerate(sides.items()):
                left = column * (SIZE[0] + 4)
                picture.paste(side[min(index, len(side) - 1)], (left, 0))
                ImageDraw.Draw(picture).text((left + 8, 6), label, "white", font_size=15)
            pictures.append(picture)
    palette = pictures[10].quantize(48)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    first.save(out, save_all=True, append_images=rest, duration=15 * EVERY, loop=0)


def curve(runs: list[runner.Run], out: Path) -> None:
    figure = Figure(figsize=(4, 2.6), layout="constrained")
    axes = figure.subplots()
    for run in runs:
        rows = run.metrics.dropna(subset="eval/score")
        (line,) = axes.plot(rows["shaping_steps"], rows["eval/score"], color="tab:blue", alpha=0.6)
    level = axes.axhline(1, color="0.2", linestyle="--", linewidth=1)
    axes.legend([level, line], ["expert", f"GAIL, {len(runs)} seeds"], frameon=False)
    axes.set(xlabel="environment steps", ylabel="score")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(out, dpi=150)


def main(images: Path) -> None:
    settings = {"total_steps": STEPS, "algo.bc_weight": 0, "tracking.enabled": False}
    settings |= {"eval.every": STEPS // 10, "eval.interim_episodes": 5, "hydra/launcher": "joblib"}
    expert = partial(heuristic, gymnasium.make(TASK))
    with tempfile.TemporaryDirectory() as scratch:
        demos = runner.record(TASK, expert, Path(scratch, "lander.npz"), EPISODES)
        runs = runner.sweep(TASK, demos, {"seed": SEEDS}, settings, Path(scratch, "sweep"))
        curve(runs, images / "curve.png")
        policy = sorted(runs, key=lambda run: run.result.score)[len(runs) // 2].policy()

    def learned(observation: np.ndarray) -> np.ndarray:
        return policy.predict(observation, deterministic=True)[0]

    film({"Expert": expert, "Learned policy": learned}, images / "film.gif")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
