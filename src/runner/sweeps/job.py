"""The process of one job: `python -m runner.sweeps.job SWEEP_DIR NUMBER [PARENT_RUN_ID]`.

With a process each, jobs share no flags, threads or generators, and a crash ends one job only.
"""

import faulthandler
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from runner.errors import InputError
from runner.runs.record import Result
from runner.sweeps.outcomes import record_failure
from runner.sweeps.plan import Job, Plan, SweepFolder
from runner.sweeps.search.folder import SearchFolder
from runner.sweeps.supplied import Supplied, received
from runner.system.garbage import collect_less_often
from runner.system.signals import stop_on

# Slurm warns every process of a job with SIGUSR2, or with the signal that submitit was told to use.
REQUEUE_SIGNAL = signal.Signals[f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, REQUEUE_SIGNAL)
RECORDED_FAILURE = 97  # the exit status of a job whose error is in its log already


def main(path: str, number: str, parent_run_id: str | None = None) -> int:
    # They arrive blocked. Until the run takes them over, there is nothing to save.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # code that reads stdin must not hang on the pipe
    faulthandler.enable()
    logging.getLogger("runner").addHandler(logging.NullHandler())  # stderr is train.log too
    logging.getLogger("runner").propagate = False
    sys.path.insert(0, str(Path.cwd()))  # for env.id=my_module:Name-v0

    sweep = SweepFolder(path)
    plan = sweep.read_plan()
    job = plan.jobs[int(number)]
    try:
        supplied = received(pipe)
        threading.Thread(
            target=_stop_if_orphaned, args=[os.dup(pipe.fileno())], daemon=True
        ).start()
        result = _run(sweep, plan, job, parent_run_id, supplied)
    except InputError as error:
        record_failure(sweep, plan, job, str(error), bad_input=True)
        return RECORDED_FAILURE
    return RECORDED_FAILURE if result.status == "failed" else result.exit_status


def _run(
    sweep: SweepFolder, plan: Plan, job: Job, parent_run_id: str | None, supplied: Supplied
) -> Result:
    folder, config = sweep.of(job), sweep.config_of(job)
    from runner.training import experiment  # only now: it imports torch
    from runner.training.resuming import current_step

    callbacks = list(supplied.callbacks)
    if sweep.search_file.exists():
        from runner.sweeps.search.study import pruning_callbacks

        callbacks += pruning_callbacks(SearchFolder(sweep.path), plan, job)

    with stop_on(STOP_SIGNALS) as stop:
        launch = experiment.Launch(
            stop,
            name=job.name,
            overrides=job.overrides,
            sweep={"path": str(sweep.path), "parent_run_id": parent_run_id},
            source=job.source,
            callbacks=callbacks,
            progress_bar=False,
            env_function=supplied.env_function,
            demo_arrays=supplied.arrays,
        )
        changes = dict(plan.changes)
        if not folder.holds_run():
            return experiment.start(config.changed(changes), folder, launch)
        if "total_steps" in changes:  # the job may since have been taken further by itself
            changes["total_steps"] = max(changes["total_steps"], current_step(folder))
        return experiment.resume(folder, changes, launch)


def _stop_if_orphaned(pipe: int) -> None:
    os.read(pipe, 1)  # nothing more is written, so this returns when the supervisor is gone
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    collect_less_often()
    sys.exit(main(*sys.argv[1:]))
