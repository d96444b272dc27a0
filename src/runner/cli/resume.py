"""Go on with a run from its last checkpoint, or with the unfinished jobs of a sweep or a search.

Usage: python -m runner resume=RUN_OR_SWEEP_DIR [key=value ...]

A resume may change total_steps, device, threads, callbacks, env.subprocess, learner.fast,
learner.cuda_graph, the eval, checkpoint, log and tracking settings, and name, tags and notes.
It may change where demonstrations and algo.expert are, and how the former are read, if they come
out the same. 'demos.path=[OLD,NEW]' adds demonstrations to all those that the run has.
reread=true accepts another reading of a file than an earlier release gave.
A run also takes hydra.job.env_set and hydra.job.chdir, and a sweep takes hydra/launcher and
hydra.launcher. It needs no --config-dir. With --cfg job it shows a run's stored settings.
A search takes trials, parallel, out, overwrite, device, threads, and the tracking and launcher
settings.
"""

import re
from collections.abc import Sequence

import yaml
from hydra.core.utils import env_override

from runner.config.compose import CommandLine, resolved, source_of
from runner.config.overrides import read_changes
from runner.config.schema import with_changes
from runner.errors import InputError, require
from runner.runs.folder import RunFolder
from runner.runs.summary import summary
from runner.sweeps.plan import SweepFolder
from runner.sweeps.search.folder import SearchFolder
from runner.system.signals import stop_on


def main(words: list[str]) -> int:
    target = next((word for word in words if word.startswith("resume=")), None)
    if target is None:
        raise InputError("`resume` needs a folder. Write resume=RUN_DIR or resume=SWEEP_DIR.")
    path = target.removeprefix("resume=")
    words = [word for word in words if word not in (target, "-m", "--multirun")]
    if (sweep := SweepFolder(path)).holds_sweep():
        return _resume_sweep(sweep, words)
    folder = RunFolder.existing(path)
    about_job, line = _split(words, r"hydra\.job\.(env_set|chdir)")
    changes = read_changes(line, folder.read_info().source.config_dirs)
    if line.flags.cfg:
        settings = with_changes(folder.read_settings(), changes)
        print(yaml.safe_dump(settings, sort_keys=False), end="")
    if line.flags.cfg or line.show():
        return 0
    job = CommandLine(about_job).compose()
    with env_override(resolved(job, "hydra.job.env_set")):
        from runner.training import experiment  # only now: it imports torch

        with stop_on() as stop:
            launch = experiment.Launch(stop, source=source_of(job))
            result = experiment.resume(folder, changes, launch)
    print(summary(result, folder.path))
    return result.exit_status


def _resume_sweep(folder: SweepFolder, words: list[str]) -> int:
    from runner.sweeps import launchers, sweep

    plan = folder.read_plan()
    about_launcher, line = _split(words, r"hydra[./]launcher[.=]")
    if line.flags.cfg:
        raise InputError(f"--cfg shows one run. The jobs' settings are in {folder.plan_file}.")
    if line.show():
        return 0
    launcher = launchers.changed(plan.launcher, about_launcher)
    changes = read_changes(line, plan.jobs[0].source.config_dirs)
    if not folder.search_file.exists():
        return sweep.resume(folder, changes, launcher)
    require("optuna", "search", "A search")
    from runner.sweeps.search import search

    return search.resume(SearchFolder(folder.path), changes, launcher)


def _split(words: Sequence[str], pattern: str) -> tuple[list[str], CommandLine]:
    matching = [word for word in words if re.match(f"[+~]*{pattern}", word)]
    return matching, CommandLine([word for word in words if word not in matching])
