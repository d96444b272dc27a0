"""Time and memory of loading demonstrations from npz, beside `numpy.load` of the same file.

    python benchmarks/loading.py [--transitions 1000000 10000000] [--repeats 5]

Each measurement runs in a new process, on a file in the page cache. Time is the process's CPU time,
the least of the repeats; memory is how far the peak resident size rises.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from gymnasium import spaces

from runner.config.schema import DemosConfig
from runner.demos import load
from runner.envs.task import Task
from runner.system.memory import format_bytes

LENGTH = 200
# Observations, actions, and how the file is saved. The narrowest rows leave the least time to hide
# the checks in.
CASES = {
    "Pendulum": (3, 1, np.savez),
    "Pendulum, compressed": (3, 1, np.savez_compressed),
    "Pendulum, no next observations": (3, 1, np.savez),
    "Pendulum, T + 1 observations": (3, 1, np.savez),
    "HalfCheetah": (17, 6, np.savez),
}


def write(path: Path, case: str, transitions: int) -> int:
    """Random episodes of the case's shapes; returns the arrays' bytes."""
    observed, acted, save = CASES[case]
    rng = np.random.default_rng(0)
    states = rng.random((transitions // LENGTH, LENGTH + 1, observed), np.float32)
    arrays: dict[str, Any] = {
        "observations": states[:, :-1].reshape(-1, observed),
        "actions": rng.random((transitions, acted), np.float32) * 4 - 2,
        "next_observations": states[:, 1:].reshape(-1, observed),
        "rewards": rng.random(transitions, np.float32),
        "terminals": np.zeros(transitions, bool),
        "timeouts": np.arange(1, transitions + 1) % LENGTH == 0,
    }
    if case.endswith("observations"):
        del arrays["next_observations"]
    if "T + 1" in case:
        arrays["observations"] = states.reshape(-1, observed)
    save(path, **arrays)
    return sum(array.nbytes for array in arrays.values())


def with_numpy(path: Path, case: str) -> int:
    with np.load(path) as file:
        return len(dict(file)["rewards"])


def with_runner(path: Path, case: str) -> int:
    observed, acted, _ = CASES[case]
    task = Task(case, spaces.Box(-8, 8, (observed,)), spaces.Box(-2, 2, (acted,)), LENGTH)
    return len(load(DemosConfig(path=str(path), episodes=None, subsample=1, keys={}), task, seed=0))


def measure(
    loader: Callable[[Path, str], int], path: Path, case: str, transitions: int
) -> tuple[float, int]:
    resident, start = psutil.Process().memory_info().rss, time.process_time()
    if loader(path, case) != transitions:
        raise RuntimeError(f"{loader.__name__} lost transitions")
    seconds = time.process_time() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - resident


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--transitions", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    print("| Shapes | Transitions | Arrays ", end="")
    print("| `numpy.load` | gail-runner | Time ratio | Memory ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder) / "demos.npz"
        for case in CASES:
            for asked in arguments.transitions:
                count = max(1, asked // LENGTH) * LENGTH
                size = pool.apply(write, (path, case, count))
                runs = [
                    pool.apply(measure, (loader, path, case, count))
                    for _ in range(arguments.repeats)
                    for loader in (with_numpy, with_runner)
                ]
                theirs, ours = (min(seconds for seconds, _ in runs[i::2]) for i in (0, 1))
                peak = max(memory for _, memory in runs[1::2])
                print(
                    f"| {case} | {count:,} | {format_bytes(size)} | {theirs * 1e3:,.0f} ms | "
                    f"{ours * 1e3:,.0f} ms | {ours / theirs:.2f} | {peak / size:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
