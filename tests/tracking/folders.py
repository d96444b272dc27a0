"""Run folders written by hand, and ways to look at what became of them."""

import json
import time
from contextlib import suppress

import psutil
import yaml

from runner.runs.folder import RunFolder
from runner.runs.record import Result, RunInfo

EXPERIMENT = "tests"


def make_folder(path, uri=None, sweep=None, **settings):
    folder = RunFolder(path)
    folder.path.mkdir(parents=True, exist_ok=True)
    defaults = {
        "learner": {"name": "sac", "net_arch": [64, 64]},
        "total_steps": 300,
        "tracking": {"enabled": False, "uri": uri, "experiment": EXPERIMENT},
    }
    folder.config_file.write_text(yaml.safe_dump(defaults | settings))
    folder.write_info(RunInfo(name=f"run-{path.name}", sweep=sweep, git={"commit": "abc123"}))
    return folder


def add_steps(folder, steps):
    with folder.metrics_file.open("a") as file:
        for step in steps:
            row = {"step": step, "train_seconds": step / 100, "disc/loss": 1 / step}
            file.write(json.dumps(row) + "\n")


def result(status="finished", **figures):
    return Result(status, steps=300, seed=0, device="cpu", train_seconds=3.0, **figures)


def runs(client, experiment=EXPERIMENT):
    found = client.get_experiment_by_name(experiment)
    return client.search_runs([found.experiment_id]) if found else []


def steps_in(client, run_id, key="disc/loss"):
    return sorted(point.step for point in client.get_metric_history(run_id, key))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def mirror_of(pid):
    """The mirror process of the trainer `pid`, if it has one."""
    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):
            if "runner.tracking.worker" in child.cmdline():
                return child
    return None


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
