"""Two measurements of sweeps, each of them whole commands with MLflow on. Use a quiet machine.

python benchmarks/sweep.py store [--repeats 20]     eight jobs at once on a new SQLite store
python benchmarks/sweep.py speedup [--seconds 60]   eight jobs on two workers, against one
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runner.runs.folder import RunFolder
from runner.tracking.store import PARENT_TAG, Store

JOBS = 8
TARGET_SPEEDUP = 1.7
TINY = ("total_steps=600", "eval.episodes=1", "eval.every=0")
CALIBRATION_STEPS = 4000


def run(folder: Path, *words: str) -> tuple[float, subprocess.CompletedProcess[str]]:
    command = [sys.executable, "-m", "runner", "device=cpu", *words]
    command.append(f"tracking.uri=sqlite:///{folder}/mlflow.db")
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return time.perf_counter() - began, done


def sweep(
    folder: Path, workers: int, *words: str
) -> tuple[float, subprocess.CompletedProcess[str]]:
    launcher = ("hydra/launcher=joblib", f"hydra.launcher.n_jobs={workers}")
    return run(folder, "-m", f"seed=range({JOBS})", "hydra.sweep.dir=sweep", *launcher, *words)


def finished_under_one_parent(folder: Path) -> bool:
    client = Store(f"sqlite:///{folder}/mlflow.db").client
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    parents = [run.info.run_id for run in runs if PARENT_TAG not in run.data.tags]
    children = [run.data.tags[PARENT_TAG] for run in runs if PARENT_TAG in run.data.tags]
    statuses = {run.info.status for run in runs}
    return len(parents) == 1 and children == parents * JOBS and statuses == {"FINISHED"}


def store(repeats: int) -> bool:
    sound = 0
    for repeat in range(1, repeats + 1):
        with tempfile.TemporaryDirectory() as scratch:
            seconds, done = sweep(Path(scratch), JOBS, *TINY)
            passed = done.returncode == 0 and finished_under_one_parent(Path(scratch))
        sound += passed
        print(f"{repeat}: {'ok' if passed else 'FAILED'} in {seconds:.0f} s", flush=True)
        if not passed:
            print(done.stderr)
    print(f"{JOBS} FINISHED runs under one parent: {sound} times of {repeats}")
    return sound == repeats


def steps_for(seconds: float) -> int:
    """The budget that trains for about this long here."""
    with tempfile.TemporaryDirectory() as scratch:
        words = (*TINY[1:], "hydra.run.dir=run", "tracking.enabled=false")
        _, done = run(Path(scratch), f"total_steps={CALIBRATION_STEPS}", *words)
        result = RunFolder(Path(scratch, "run")).read_result()
    if done.returncode or result is None:
        sys.exit(done.stderr)
    return max(1, round(CALIBRATION_STEPS * seconds / result.train_seconds))


def speedup(seconds: float) -> bool:
    steps = steps_for(seconds)
    elapsed, weights = {}, {}
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            elapsed[workers], done = sweep(Path(scratch), workers, f"total_steps={steps}")
            if done.returncode:
                sys.exit(done.stderr)
            folders = (RunFolder(Path(scratch, "sweep", str(job))) for job in range(JOBS))
            results = [result for folder in folders if (result := folder.read_result())]
        weights[workers] = [result.weights_sha256 for result in results]
        training = sum(result.train_seconds for result in results) / JOBS
        print(
            f"{workers} at a time: {elapsed[workers]:.0f} s for {JOBS} jobs of {steps:,} steps "
            f"({training:.0f} s of training each)",
            flush=True,
        )
    ratio, same = elapsed[1] / elapsed[2], weights[1] == weights[2]
    print(f"Speed-up {ratio:.2f} on {os.cpu_count()} cores (target {TARGET_SPEEDUP})")
    print(f"Weights: {'the same' if same else 'DIFFERENT'}")
    return same and ratio >= TARGET_SPEEDUP


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("store").add_argument("--repeats", type=int, default=20)
    modes.add_parser("speedup").add_argument(
        "--seconds", type=float, default=60, help="how long each job trains"
    )
    arguments = parser.parse_args()
    met = store(arguments.repeats) if arguments.mode == "store" else speedup(arguments.seconds)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
