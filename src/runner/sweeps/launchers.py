"""Hydra's launcher options as plain values, and running a sweep's jobs as they ask."""

import multiprocessing
import os
import time
from collections.abc import Sequence
from typing import Any

import joblib
from omegaconf import DictConfig, OmegaConf

from runner.config.compose import CommandLine, resolved
from runner.errors import InputError, RunError, require
from runner.sweeps import slurm
from runner.sweeps.plan import Launcher, LauncherName, SweepFolder
from runner.sweeps.supervisor import Supervisor

_NAMES: dict[str, LauncherName] = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "submitit_slurm",
}
# In place of the plugin's 0, under which a job that runs out of time is not requeued.
MAX_NUM_TIMEOUT = 20
_SUBMITIT_FOLDER = "${hydra.sweep.dir}/.submitit/%j"


def check_installed(words: Sequence[str]) -> None:
    if any(word.startswith("hydra/launcher=submitit") for word in words):
        require("hydra_plugins.hydra_submitit_launcher", "slurm", "This launcher")


def described(config: DictConfig) -> Launcher:
    """The launcher that a composed config asks for."""
    options = resolved(config, "hydra.launcher")
    target = options.pop("_target_")
    if (name := _NAMES.get(target.rpartition(".")[2])) is None:
        raise InputError(
            f"The launcher {target} is not supported. "
            f"Choose hydra/launcher from {', '.join(_NAMES.values())}."
        )
    raw: Any = OmegaConf.to_container(config.hydra.launcher)
    if raw.get("submitit_folder") == _SUBMITIT_FOLDER:  # it must follow a sweep that is moved
        del options["submitit_folder"]
    typed = any("launcher.max_num_timeout=" in word for word in config.hydra.overrides.hydra)
    if options.get("max_num_timeout") == 0 and not typed:
        options["max_num_timeout"] = MAX_NUM_TIMEOUT
    if options.get("n_jobs") == 0:
        raise InputError("hydra.launcher.n_jobs=0 would run no job. Give 1 or more, or -1.")
    for key in ("nodes", "tasks_per_node"):
        if options.get(key, 1) != 1:
            raise InputError(
                f"hydra.launcher.{key}={options[key]} would start each job several times. "
                "Leave it at 1: a job is one process, and Slurm spreads the jobs over the nodes."
            )
    return Launcher(name=name, options=options)


def changed(saved: Launcher, words: Sequence[str]) -> Launcher:
    """The launcher of a resume: the saved options hold unless another launcher is chosen."""
    same = f"hydra/launcher={saved.name}"
    choice = next((word for word in words if word.startswith("hydra/launcher=")), same)
    words = [word for word in words if word != choice]
    check_installed([choice])
    line = CommandLine([choice, *words])
    fresh = described(line.compose())
    if choice != same:
        return fresh
    typed = {key.split(".")[2] for key in line.loader.given if key.startswith("hydra.launcher.")}
    options = {key: value for key, value in fresh.options.items() if key in typed}
    return Launcher(name=saved.name, options=saved.options | options)


def launch(
    sweep: SweepFolder, launcher: Launcher, supervisor: Supervisor, numbers: Sequence[int]
) -> None:
    """A launcher is given the jobs' numbers only, so no setting reaches its logs or its pickles."""
    if launcher.name.startswith("submitit"):
        _submit(sweep, launcher, supervisor, numbers)
        return
    options = {k: v for k, v in launcher.options.items() if k in ("verbose", "timeout")}
    # Threads are enough: all that a supervisor does is wait for its job's process.
    parallel = joblib.Parallel(supervisor.allocation.workers, "threading", **options)
    try:
        parallel(joblib.delayed(supervisor)(number) for number in numbers)
    except (OSError, RuntimeError, multiprocessing.TimeoutError) as error:
        raise RunError(f"The launcher failed: {_gist(error)}. Resume the sweep.") from None


def _submit(
    sweep: SweepFolder, launcher: Launcher, supervisor: Supervisor, numbers: Sequence[int]
) -> None:
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
    from submitit.core.utils import FailedJobError

    cluster, options = launcher.name.removeprefix("submitit_"), dict(launcher.options)
    # Slurm and submitit read a path as a pattern, and submitit has no escape for that.
    home = next(p for p in (sweep.path, *sweep.path.parents) if not {"%", "\\"} & set(str(p)))
    # A new folder, so that no pickle of an earlier launch is ever read.
    fresh = home / ".submitit" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}" / "%j"
    folder, requeues = options.pop("submitit_folder", fresh), options.pop("max_num_timeout", 0)
    executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=requeues)
    general = vars(BaseQueueConf())  # submitit wants the cluster's name before any other option
    executor.update_parameters(
        **{k if k in general else f"{cluster}_{k}": v for k, v in options.items()}
    )
    try:
        jobs = executor.map_array(supervisor, numbers)
    except FailedJobError as error:
        raise InputError(
            f"Slurm refused the jobs: {_gist(error)}. "
            "Correct the hydra.launcher options as you resume the sweep."
        ) from None
    except OSError as error:
        raise InputError(
            f"The launcher cannot write {error.filename}: {error.strerror}. Set "
            "hydra.launcher.submitit_folder to a shared, writable folder as you resume the sweep."
        ) from None
    if launcher.name == "submitit_slurm":
        slurm.wait_for(sweep, [job.job_id for job in jobs])
    else:
        for job in jobs:
            job.wait()


def _gist(error: Exception) -> str:
    return " ".join(str(error).split()).strip(".")[:500] or type(error).__name__
