"""Hydra's launchers: their options as plain values, and handing a sweep's jobs to one."""

import importlib.util
import os
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import hydra
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.errors import InputError, RunError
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
    wanted = any(word.startswith("hydra/launcher=submitit") for word in words)
    if wanted and not importlib.util.find_spec("hydra_plugins.hydra_submitit_launcher"):
        raise InputError(
            "Hydra's submitit launcher is not installed. It comes with the slurm extra: "
            "in a clone, run pip install '.[slurm]'."
        )


def described(config: DictConfig) -> Launcher:
    """The launcher that a composed config asks for."""
    node = config.hydra.launcher
    options: Any = OmegaConf.to_container(node, resolve=True)
    target = options.pop("_target_")
    if (name := _NAMES.get(target.rpartition(".")[2])) is None:
        raise InputError(
            f"The launcher {target} is not supported. "
            f"Choose hydra/launcher from {', '.join(_NAMES.values())}."
        )
    raw: Any = OmegaConf.to_container(node)
    if raw.get("submitit_folder") == _SUBMITIT_FOLDER:  # it must follow a sweep that is moved
        del options["submitit_folder"]
    typed = any("launcher.max_num_timeout=" in word for word in config.hydra.overrides.hydra)
    if options.get("max_num_timeout") == 0 and not typed:
        options["max_num_timeout"] = MAX_NUM_TIMEOUT
    return _checked(Launcher(name=name, options=options))


def changed(saved: Launcher, words: Sequence[str]) -> Launcher:
    """The launcher of a resume: the saved options hold unless another launcher is chosen."""
    same = f"hydra/launcher={saved.name}"
    choice = next((word for word in words if word.startswith("hydra/launcher=")), same)
    words = [word for word in words if word != choice]
    check_installed([choice])
    with _app() as app:
        fresh = described(app.compose_config("config", [choice, *words], RunMode.RUN))
        overrides = OverridesParser.create().parse_overrides(words)
    if choice != same:
        return fresh
    typed = {override.key_or_group.split(".")[2] for override in overrides}
    options = {key: value for key, value in fresh.options.items() if key in typed}
    return Launcher(name=saved.name, options=saved.options | options)


def launch(
    sweep: SweepFolder, launcher: Launcher, supervisor: Supervisor, numbers: Sequence[int]
) -> None:
    """Hydra is given the jobs' numbers only, so no setting reaches its logs or its pickles."""
    options = {key: value for key, value in launcher.options.items() if key != "_target_"}
    if launcher.name == "joblib":
        # Jobs that fail fast would have joblib hand a worker many of the long ones at once.
        options |= {"n_jobs": supervisor.shares.workers, "batch_size": "1"}
        _start_resource_trackers()
    elif launcher.name != "basic":  # in a new folder: no pickle of an earlier launch is ever read
        launch_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        options.setdefault("submitit_folder", _SUBMITIT_FOLDER.replace("%j", f"{launch_id}/%j"))
    folder = QuotedString(str(sweep.path).replace("${", "\\${"), Quote.single).with_quotes()
    words = [f"hydra/launcher={launcher.name}", f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=."]
    with _app() as app:
        config = app.compose_config("config", words, RunMode.MULTIRUN)
        with open_dict(config):
            config.hydra.launcher.merge_with(options)
        plugin = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(app.config_loader, Callbacks(config)),
            task_function=partial(_task, supervisor),
            config=config,
        )
        run = partial(plugin.launch, [[f"+job={number}"] for number in numbers], initial_job_idx=0)
        if launcher.name.startswith("submitit"):
            _submit(run, sweep, launcher)
            return
        try:
            for returned in run():
                returned.return_value  # noqa: B018  (raises what the supervisor raised)
        except (OSError, RuntimeError) as error:
            raise RunError(f"The launcher failed: {_gist(error)}. Resume the sweep.") from None


def _task(supervisor: Supervisor, config: DictConfig) -> None:
    supervisor(config.job)


def _submit(run: Any, sweep: SweepFolder, launcher: Launcher) -> None:
    """The plugin would wait for each job's pickled result. It gets none, and we do the waiting."""
    import submitit
    from submitit.core.utils import FailedJobError

    jobs: list[submitit.Job] = []

    def note(job: submitit.Job) -> list[None]:
        jobs.append(job)
        return [None]

    try:
        with mock.patch.object(submitit.Job, "results", note):
            run()
    except FailedJobError as error:
        raise InputError(
            f"Slurm refused the jobs: {_gist(error)}. "
            "Correct the hydra.launcher options as you resume the sweep."
        ) from None
    if launcher.name == "submitit_slurm":
        slurm.wait_for(sweep, [job.job_id for job in jobs])
    else:
        for job in jobs:
            job.wait()


def _checked(launcher: Launcher) -> Launcher:
    options = launcher.options
    if options.get("n_jobs") == 0:
        raise InputError("hydra.launcher.n_jobs=0 would run no job. Give 1 or more, or -1.")
    for key in ("nodes", "tasks_per_node"):
        if options.get(key, 1) != 1:
            raise InputError(
                f"hydra.launcher.{key}={options[key]} would start each job several times. "
                "Leave it at 1: a job is one process, and Slurm spreads the jobs over the nodes."
            )
    return launcher


def _start_resource_trackers() -> None:
    """Starting one unblocks this thread's signals, which joblib's workers must inherit blocked."""
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_tracker

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    resource_tracker.ensure_running()
    loky_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _app() -> Iterator[Hydra]:
    with hydra.initialize_config_module("runner.conf", "gail-runner", version_base="1.3"):
        app = GlobalHydra.instance().hydra
        assert app is not None
        yield app


def _gist(error: Exception) -> str:
    return re.sub(r"\s+", " ", str(error)).strip(" .")[:500]
