"""Seconds of training until Pendulum scores 0.9: gail-runner beside `imitation` 1.0.1.

Both sides run GAIL with SAC on one thread, from the bundled demonstrations, and are evaluated
every 256 steps on the same 20 episodes, off the clock. `imitation` pins an older Gymnasium, so it
gets a virtual environment of its own, which this installs if it is missing.
"""

import argparse
import json
import statistics
import subprocess
import venv
from importlib import resources
from pathlib import Path

from common import ONE_THREAD, header, row, train, workspace
from runner.envs.episodic import Stream, derive_seed

EVERY, TARGET = 256, 0.9


def imitation_python(folder: Path) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
        for requirement in ("torch==2.13.0", "imitation==1.0.1"):
            subprocess.run([python, "-m", "pip", "install", "-q", requirement], check=True)
    return python


def ours(seed: int) -> tuple[dict[str, float], dict[str, object]]:
    """When we reached the target, and what the other side needs to be judged alike."""
    with workspace() as path:
        run = train(
            path / "run", [f"seed={seed}", f"eval.every={EVERY}", "eval.episodes=20", "device=cpu"]
        )
        result, lines = run.read_result(), run.read_metrics()
    reached = [line for line in lines if line.get("eval/score", 0) >= TARGET]
    last = reached[0] if reached else lines[-1]
    terms = {
        "seed": seed,
        "every": EVERY,
        "demos": str(resources.files("runner.conf") / "demos" / "pendulum.npz"),
        "target_return": result.random_return
        + TARGET * (result.expert_return - result.random_return),
        "episode_seeds": [
            derive_seed(seed, Stream.EVALUATION, first, index, 0)
            for first in (0, 10)
            for index in range(10)
        ],
    }
    return {
        "seconds": last["train_seconds"],
        "steps": last["shaping_steps"],
        "reached": bool(reached),
    }, terms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=Path(".venv-imitation"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--patience",
        type=float,
        nargs=2,
        default=[100, 100],
        metavar=("OUR_SIZES", "DEFAULTS"),
        help="stop a run of imitation after this many times our median",
    )
    arguments = parser.parse_args()
    python, script = imitation_python(arguments.venv), Path(__file__).with_name("imitation_gail.py")
    mine, terms = zip(*map(ours, arguments.seeds), strict=True)
    base = statistics.median(outcome["seconds"] for outcome in mine)

    def theirs(small: bool, agreed: dict[str, object]) -> dict[str, float]:
        limit = base * arguments.patience[0 if small else 1]
        job = json.dumps(agreed | {"small": small, "limit": limit})
        with workspace() as path:
            output = subprocess.check_output(
                [python, script.absolute(), job], env=ONE_THREAD | {"TQDM_DISABLE": "1"}, cwd=path
            )
        return json.loads(output.splitlines()[-1])

    def show(name: str, outcomes: list[dict[str, float]]) -> None:
        each = ", ".join(
            f"{'' if o['reached'] else 'over '}{o['seconds']:.1f} s ({o['steps']:,})"
            for o in outcomes
        )
        median = statistics.median(outcome["seconds"] for outcome in outcomes)
        bound = "" if all(o["reached"] for o in outcomes) else "at least "
        row(name, each, f"{bound}{median:.1f} s", f"{bound}{median / base:.1f}×")

    header("GAIL with SAC", "Each seed (steps)", "Median", "Ratio")
    show("gail-runner", list(mine))
    show("`imitation`, our network and batch sizes", [theirs(True, agreed) for agreed in terms])
    show("`imitation`, its defaults", [theirs(False, agreed) for agreed in terms])


if __name__ == "__main__":
    main()
