"""GAIL and cloning from 200 state-action pairs: the final policy's score for every seed."""

import argparse
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import ONE_THREAD, command, header, row
from runner.runs.folder import Result, RunFolder

TASKS = {"walker2d": "Walker2d-v5", "hopper": "Hopper-v5", "halfcheetah": "HalfCheetah-v5"}
SCARCE = ["demos.episodes=4", "demos.subsample=20", "device=cpu", "tracking.enabled=false"]


def measure(folder: Path, words: list[str]) -> tuple[Result, int]:
    """The run's result and its peak resident bytes. A run that is already there is not repeated."""
    note = folder.with_suffix(".peak")
    if not note.exists():
        process = subprocess.Popen(
            command(folder, words),
            env=ONE_THREAD,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"This failed: {' '.join(command(folder, words))}")
        note.write_text(str(usage.ru_maxrss * 1024))
    return RunFolder(folder).read_result(), int(note.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", type=Path, help="a folder with Hopper-v5.npz and the others")
    parser.add_argument("--out", type=Path, default=Path("outputs/mujoco-table"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--algos", nargs="+", default=["gail", "bc"])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, one core each")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    def words(algo: str, task: str, seed: int) -> list[str]:
        path = arguments.demos / f"{TASKS[task]}.npz"
        return [f"algo={algo}", f"env={task}", f"seed={seed}", f"demos.path={path}", "eval.every=0"]

    with ThreadPoolExecutor(arguments.jobs) as pool:
        jobs = {
            (algo, task): [
                pool.submit(
                    measure,
                    arguments.out / f"{algo}-{task}-{seed}",
                    [*words(algo, task, seed), *SCARCE],
                )
                for seed in arguments.seeds
            ]
            for algo in arguments.algos
            for task in arguments.tasks
        }
        seeds = f"Seeds {', '.join(map(str, arguments.seeds))}"
        header(
            "Task", "Algorithm", "Steps", "Median score", seeds, "Longest training", "Peak memory"
        )
        for (algo, task), futures in jobs.items():
            results, peaks = zip(*(future.result() for future in futures), strict=True)
            scores = [result.score for result in results]
            row(
                TASKS[task],
                algo.upper(),
                f"{results[0].steps:,}",
                f"**{statistics.median(scores):.2f}**",
                ", ".join(f"{score:.2f}" for score in scores),
                f"{max(result.train_seconds for result in results):.0f} s",
                f"{max(peaks) / 1e6:.0f} MB",
            )


if __name__ == "__main__":
    main()
