"""`python -m runner key=value ...`: one run, as a Hydra job."""

from concurrent.futures import Future

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from runner.config.compose import CommandLine, source_of
from runner.config.registry import parse
from runner.errors import InputError
from runner.runs.folder import Result, RunFolder
from runner.runs.summary import summary
from runner.system.signals import stop_on


def main(words: list[str]) -> int:
    line = CommandLine(words)
    if line.show():
        return 0
    composed = line.compose()
    if composed.hydra.mode == RunMode.MULTIRUN:
        raise InputError("These settings describe a sweep (hydra.mode is MULTIRUN). Add -m.")
    source, outcome = source_of(composed), Future[Result]()
    # The run changes folder itself, once it has found what is relative to the launch folder.
    composed.hydra.mode, composed.hydra.job.chdir = RunMode.RUN, False

    def task(_: DictConfig) -> None:
        try:
            config = parse(line.settings(composed))
            from runner.training import experiment  # only now: it imports torch

            with stop_on() as stop:
                launch = experiment.Launch(stop, overrides=words, source=source)
                folder = RunFolder(composed.hydra.runtime.output_dir)
                outcome.set_result(experiment.start(config, folder, launch))
        except Exception as error:  # Hydra would print the overrides, and any password in them
            outcome.set_exception(error)

    try:
        with line.explained():
            hooks = Callbacks(composed)
            hooks.on_run_start(config=composed, config_name=line.name)
            job = run_job(task, composed, "hydra.run.dir", None, HydraContext(line.loader, hooks))
            hooks.on_run_end(config=composed, config_name=line.name, job_return=job)
    except OSError as error:  # Hydra makes the run's folder
        raise InputError(
            f"Cannot create {error.filename}: {error.strerror}. Choose another hydra.run.dir."
        ) from None
    folder = RunFolder(composed.hydra.runtime.output_dir)
    if outcome.exception() and not any(word.startswith("hydra.run.dir=") for word in words):
        folder.discard_if_empty()
    print(summary(outcome.result(), folder.path))
    return outcome.result().exit_status
