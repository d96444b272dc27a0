"""`python -m runner key=value ...`: one run, as a Hydra job."""

from contextlib import nullcontext

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from runner.config.compose import CommandLine, source_of
from runner.config.registry import parse, parse_common
from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.runs.record import Result
from runner.runs.summary import summary
from runner.system.garbage import first_import
from runner.system.signals import stop_on


def main(words: list[str]) -> int:
    line = CommandLine(words)
    if line.show():
        return 0
    composed = line.compose()
    if composed.hydra.mode == RunMode.MULTIRUN:
        raise InputError("These settings describe a sweep (hydra.mode is MULTIRUN). Add -m.")
    source = source_of(composed)
    # The run changes folder itself, once it has found what is relative to the launch folder.
    composed.hydra.mode, composed.hydra.job.chdir = RunMode.RUN, False

    def task(_: DictConfig) -> Result:
        parse_common(settings := line.settings(composed))
        # Only now, as it is slow. A plug-in that has come already has imported torch itself.
        with nullcontext() if composed.hydra.callbacks else first_import("torch"):
            from runner.training import experiment

        config = parse(settings)
        with stop_on() as stop:
            launch = experiment.Launch(stop, overrides=words, source=source)
            return experiment.start(config, RunFolder(composed.hydra.runtime.output_dir), launch)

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
    outcome = job._return_value  # the public name prints the overrides, and any password in them
    if isinstance(outcome, Exception):
        if not any(word.startswith("hydra.run.dir=") for word in words):
            folder.discard_if_empty()
        raise outcome
    print(summary(outcome, folder.path))
    return outcome.exit_status
