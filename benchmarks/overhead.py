"""What tracking and checkpoints cost a run, and whether a long run's memory stays flat."""

import argparse
import subprocess
import time
from pathlib import Path

import psutil

from common import ONE_THREAD, command, header, row, workspace
from runner.config.compose import compose
from runner.runs.folder import RunFolder
from runner.system.signals import StopRequest
from runner.training import experiment, loop


def cost(words: list[str], path: Path) -> None:
    """Times the parts within one run: two runs differ by more than the share that is sought."""
    spent = {"checkpoints": 0.0, "mirror": 0.0}
    save = loop.Trainer._save

    def timed_save(trainer: loop.Trainer) -> None:
        began = time.perf_counter()
        save(trainer)
        spent["checkpoints"] += time.perf_counter() - began
        spent["mirror"] = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    loop.Trainer._save = timed_save
    config = compose([*words, "threads=1", f"tracking.uri=sqlite:///{path}/mlflow.db"])
    result = experiment.start(config, RunFolder(path / "run"), experiment.Launch(StopRequest()))
    header("Part", "Seconds", "Share of training")
    row("Training", f"{result.train_seconds:.1f}", "")
    for name, key in (("Checkpoints", "checkpoints"), ("MLflow's process, CPU time", "mirror")):
        row(name, f"{spent[key]:.2f}", f"{spent[key] / result.train_seconds:.2%}")


def memory(words: list[str], path: Path) -> None:
    """Ten times the usual length, with a replay buffer that is full after the first tenth."""
    usual = compose(words).total_steps
    longer = [*words, f"total_steps={10 * usual}", f"learner.buffer_size={usual}"]
    process = psutil.Popen(
        command(path / "run", longer), cwd=path, env=ONE_THREAD, stdout=subprocess.DEVNULL
    )
    header("Step", "Trainer, MB", "MLflow's process, MB")
    mark = usual
    while process.poll() is None:
        lines = RunFolder(path / "run").read_metrics()
        if lines and mark * 0.98 <= lines[-1]["step"] < 10 * usual:
            mirror = sum(child.memory_info().rss for child in process.children())
            row(
                f"{lines[-1]['step']:,}",
                f"{process.memory_info().rss / 1e6:.0f}",
                f"{mirror / 1e6:.0f}",
            )
            mark += usual
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit("The run failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", "memory"])
    parser.add_argument("overrides", nargs="*", help="the run, such as env=hopper demos.path=...")
    arguments = parser.parse_args()
    with workspace() as path:
        {"cost": cost, "memory": memory}[arguments.what](["device=cpu", *arguments.overrides], path)


if __name__ == "__main__":
    main()
