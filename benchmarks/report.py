"""Time `report` over synthetic run folders, start-up included. The target is 1,000 in 30 s.

python benchmarks/report.py [--runs 1000] [--seeds 10] [--envs 5] [--keep DIR]
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from runner.runs.folder import RunFolder
from runner.runs.record import Result, RunInfo

TARGET_SECONDS = 30
LINES, LINES_PER_EVALUATION, STEPS_PER_LINE = 400, 8, 250
EXPERT, RANDOM = -150.0, -1200.0
COMMAND = "import sys; from runner.cli.report import main; sys.exit(main(sys.argv[1:]))"


def write_run(path: Path, env: int, setting: int, seed: int, rng: np.random.Generator) -> None:
    """A run of a real one's size: 60 settings, and 400 lines of metrics with 51 evaluations."""
    folder = RunFolder(path)
    path.mkdir(parents=True)
    learner, rate = ("sac", "ppo")[setting % 2], (1 + setting // 2) / 10_000
    tuned = {f"tuned_{index}": index + env for index in range(55)}
    settings = {
        "algo": {"name": "gail"},
        "learner": {"name": learner, "learning_rate": rate, **tuned},
        "env": {"id": f"Task{env}-v0"},
        "seed": seed,
    }
    folder.config_file.write_text(yaml.safe_dump(settings, sort_keys=False))
    folder.write_info(RunInfo(overrides=[f"learner={learner}", f"learner.learning_rate={rate}"]))

    pace, ceiling = rng.uniform(40, 120), rng.normal(0.95 - 0.1 * (setting % 2), 0.05)
    lines = []
    for index, losses in enumerate(rng.normal(size=(LINES + 1, 10)).tolist()):
        line = {"step": index * STEPS_PER_LINE, "train_seconds": index * (0.5, 0.2)[setting % 2]}
        line |= {f"train/loss_{number}": loss for number, loss in enumerate(losses)}
        if index % LINES_PER_EVALUATION == 0:
            score = float(ceiling * (1 - np.exp(-index / pace)) + rng.normal(0, 0.03))
            line |= {"eval/score": score, "eval/return_mean": RANDOM + score * (EXPERT - RANDOM)}
        lines.append(line)
    folder.metrics_file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    folder.write_result(
        Result(
            status="finished",
            steps=LINES * STEPS_PER_LINE,
            seed=seed,
            device="cpu",
            train_seconds=lines[-1]["train_seconds"],
            return_mean=lines[-1]["eval/return_mean"],
            expert_return=EXPERT,
            random_return=RANDOM,
            score=lines[-1]["eval/score"],
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--envs", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave runs and report")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        root, rng = options.keep or Path(scratch), np.random.default_rng(0)
        grid = itertools.product(range(options.runs), range(options.envs), range(options.seeds))
        for job, (setting, env, seed) in enumerate(itertools.islice(grid, options.runs)):
            write_run(root / str(job), env, setting, seed, rng)

        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", COMMAND, f"runs={root}"], check=True)
        seconds = time.perf_counter() - start
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        megabytes = (root / "report.html").stat().st_size / 1e6

    print(
        f"{options.runs} runs: {seconds:.1f} s (target: under {TARGET_SECONDS} s), "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU time, a page of {megabytes:.1f} MB"
    )
    return int(seconds >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
