"""Time and memory of loading demonstrations.

    python benchmarks/loading.py [--transitions 1000000 10000000] [--repeats 3] [--only TABLE]

The table `npz` compares with `numpy.load`, `text` shows how other formats scale at a hundredth of
those sizes, and `images` follows frames as far as the buffer that training draws from. Each
measurement runs in a new process, on a file in the page cache. Time is the process's CPU time, the
least of the repeats; memory is how far the peak resident size rises.
"""

import argparse
import json
import multiprocessing
import pickle
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import psutil
import torch
import yaml
from gymnasium import spaces

from common import header, row
from runner.config.schema import DemosConfig
from runner.data.encoder import Encoder
from runner.data.expert import Expert
from runner.demos import Demonstrations, load
from runner.envs.spaces import ActionCodec, ObservationCodec
from runner.envs.task import Task
from runner.nn.normaliser import Normaliser
from runner.system.memory import format_bytes

SETTINGS = yaml.safe_load((resources.files("runner.conf") / "config.yaml").read_text())["demos"]
FRAME, FRAMES = (84, 84, 3), 10_000
TEXT = ("CSV", "JSON Lines", "Parquet", "pickled tuples", "HDF5, a group an episode")
IMAGES = ("npz", "npz, next observations", "HDF5, a group an episode", "pickled episodes")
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


def transitions(count: int, observed: int = 3, acted: int = 1) -> tuple[Any, dict[str, Any]]:
    """Random episodes: their states as (episodes, T + 1, observed), and their flat arrays."""
    rng = np.random.default_rng(0)
    states = rng.random((count // LENGTH, LENGTH + 1, observed), np.float32)
    return states, {
        "observations": states[:, :-1].reshape(-1, observed),
        "actions": rng.random((count, acted), np.float32) * 4 - 2,
        "next_observations": states[:, 1:].reshape(-1, observed),
        "rewards": rng.random(count, np.float32) - 5,
        "terminals": np.zeros(count, bool),
        "timeouts": np.arange(1, count + 1) % LENGTH == 0,
    }


def episodes(arrays: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for first in range(0, len(arrays["actions"]), LENGTH):
        yield {name: array[first : first + LENGTH] for name, array in arrays.items()}


def write_npz(path: Path, case: str, count: int) -> int:
    """Like the other writers, it returns the bytes of the arrays."""
    observed, acted, save = CASES[case]
    states, arrays = transitions(count, observed, acted)
    if case.endswith("observations"):
        del arrays["next_observations"]
    if "T + 1" in case:
        arrays["observations"] = states.reshape(-1, observed)
    save(path, **arrays)
    return sum(array.nbytes for array in arrays.values())


def write_images(path: Path, case: str, count: int) -> int:
    arrays = transitions(count)[1]
    shape = (count // LENGTH, LENGTH + 1, *FRAME)
    frames = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    arrays["observations"] = frames[:, :-1].reshape(-1, *FRAME)
    arrays["next_observations"] = frames[:, 1:].reshape(-1, *FRAME)
    if "next" not in case:
        del arrays["next_observations"]
    return write_as(path, case, arrays)


def write_text(path: Path, case: str, count: int) -> int:
    return write_as(path, case, transitions(count)[1])


def write_as(path: Path, case: str, arrays: dict[str, Any]) -> int:
    if case.startswith("npz"):
        np.savez(path, **arrays)
    elif case.startswith("HDF5"):
        with h5py.File(path, "w") as file:
            for number, episode in enumerate(episodes(arrays)):
                file.create_group(f"demo_{number}").update(episode)
    elif case.startswith("pickled"):
        items = zip(*arrays.values(), strict=True) if "tuples" in case else episodes(arrays)
        path.write_bytes(pickle.dumps(list(items)))
    elif case == "JSON Lines":
        steps = zip(*(array.tolist() for array in arrays.values()), strict=True)
        path.write_text("\n".join(json.dumps(dict(zip(arrays, s, strict=True))) for s in steps))
    else:
        parts = {name: pd.DataFrame(array) for name, array in arrays.items()}
        table = pd.concat([part.add_prefix(f"{name}_") for name, part in parts.items()], axis=1)
        table = table.rename(columns={"terminals_0": "terminals", "timeouts_0": "timeouts"})
        (table.to_csv if case == "CSV" else table.to_parquet)(path)
    return sum(array.nbytes for array in arrays.values())


def loaded(path: Path, observations: spaces.Box, acted: int) -> tuple[Demonstrations, Task]:
    task = Task("Random", observations, spaces.Box(-2, 2, (acted,)), LENGTH)
    return load(DemosConfig(**SETTINGS | {"path": str(path)}), task, seed=0), task


def with_numpy(path: Path, case: str) -> int:
    with np.load(path) as file:
        return len(dict(file)["rewards"])


def with_runner(path: Path, case: str) -> int:
    observed, acted, _ = CASES.get(case, CASES["Pendulum"])
    return len(loaded(path, spaces.Box(-8, 8, (observed,)), acted)[0])


def into_buffer(path: Path, case: str) -> int:
    """All that a run does with the demonstrations before it trains."""
    demos, task = loaded(path, spaces.Box(0, 255, FRAME, np.uint8), 1)
    demos.sha256()
    codec, cpu = ObservationCodec(task.observation_space), torch.device("cpu")
    vectors = codec.vector(demos.observations)
    normaliser = Normaliser.fit(codec, vectors, vectors, cpu)
    encoder = Encoder(codec, ActionCodec(task.action_space), normaliser, cpu)
    return Expert.of(demos, encoder, needs_next=False).buffer.size


def measure(
    loader: Callable[[Path, str], int], path: Path, case: str, count: int
) -> tuple[float, int]:
    resident, start = psutil.Process().memory_info().rss, time.process_time()
    if loader(path, case) != count:
        raise RuntimeError(f"{loader.__name__} lost transitions")
    seconds = time.process_time() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - resident


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--transitions", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["npz", "text", "images"])
    arguments = parser.parse_args()
    tables = {
        "npz": (CASES, arguments.transitions, write_npz, [with_numpy, with_runner]),
        "text": (TEXT, [n // 100 for n in arguments.transitions], write_text, [with_runner]),
        "images": (IMAGES, [FRAMES], write_images, [into_buffer]),
    }
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder) / "demos.npz"
        for name in [arguments.only] if arguments.only else tables:
            cases, counts, write, loaders = tables[name]
            timed = ["`numpy.load`", "gail-runner"][-len(loaders) :]
            header("File", "Transitions", "Arrays", *timed, "Memory ratio")
            for case, count in ((c, max(1, n // LENGTH) * LENGTH) for c in cases for n in counts):
                size, times = pool.apply(write, (path, case, count)), []
                for loader in loaders:
                    job = (loader, path, case, count)
                    runs = [pool.apply(measure, job) for _ in range(arguments.repeats)]
                    times.append(f"{min(seconds for seconds, _ in runs) * 1e3:,.0f} ms")
                ratio = max(memory for _, memory in runs) / size
                row(case, f"{count:,}", format_bytes(size), *times, f"{ratio:.2f}")
            print()


if __name__ == "__main__":
    main()
