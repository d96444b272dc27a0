"""What the training benchmarks share."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.runs.folder import RunFolder

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
ONE_THREAD["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).absolute().parent), os.getenv("PYTHONPATH")])
)  # for the plug-in here


@contextmanager
def workspace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gail-runner-") as path:
        yield Path(path)


def command(folder: Path, words: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", "runner", "threads=1", *words, f"hydra.run.dir={folder}"]


def train(folder: Path, words: Sequence[str]) -> RunFolder:
    """One run in a process of its own, as a user would start it."""
    done = subprocess.run(
        command(folder, words), cwd=folder.parent, env=ONE_THREAD, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr}")
    return RunFolder(folder)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """The figures of every seed, which a table only sums up."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print(f"Every seed is in {path}")
