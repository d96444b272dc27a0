"""The sweep's jobs in Slurm's queue.

submitit waits for jobs through `sacct`, which not every cluster has, and gives up on them all
when one is lost. So it only submits them, and `squeue` tells when they are gone.
"""

import getpass
import logging
import shutil
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress

from runner.errors import InputError
from runner.sweeps.plan import Plan, SweepFolder
from runner.tracking.uri import sqlite_file

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 30.0  # between questions: the controller serves a whole cluster


def check_cluster(plan: Plan) -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        raise InputError(
            f"hydra/launcher=submitit_slurm needs Slurm, and {missing[0]} is not on PATH. "
            "Start the sweep on the cluster's login node, or use hydra/launcher=joblib."
        )
    if plan.tracking.enabled and (database := sqlite_file(plan.tracking.uri or "")):
        log.warning(
            f"The MLflow store {database} is SQLite, which jobs on several nodes can corrupt: "
            "its locks are not safe on a network file system. Run `mlflow server` where the nodes "
            "reach it and pass tracking.uri=http://HOST:PORT, or pass tracking.enabled=false."
        )


def check_none_queued(sweep: SweepFolder) -> None:
    """Slurm's jobs outlive the command that submitted them."""
    if not sweep.slurm_file.exists() or not shutil.which("squeue"):
        return
    if queued := _queued(sweep.slurm_file.read_text().split()):
        raise InputError(
            f"This sweep still has jobs in Slurm's queue. Resume it once they have ended, "
            f"or stop them first: scancel {' '.join(queued)}"
        )


def wait_for(sweep: SweepFolder, task_ids: Iterable[str]) -> None:
    """Until the jobs have left the queue. Once the sweep is stopped, they are cancelled."""
    ids = sorted({task_id.partition("_")[0] for task_id in task_ids})
    sweep.slurm_file.write_text(" ".join(ids))
    log.info(f"Submitted as Slurm job {', '.join(ids)}.")
    began, cancelled = time.monotonic(), False
    while True:
        pause = min(max(1.0, (time.monotonic() - began) / 20), _LONGEST_PAUSE_SECONDS)
        ask_at = time.monotonic() + (0.5 if cancelled else pause)
        while time.monotonic() < ask_at and (cancelled or sweep.go_file.exists()):
            time.sleep(0.1)
        if not cancelled and not sweep.go_file.exists():
            cancelled = True
            _ask("scancel", *ids)
        queued = _queued(ids)
        if queued is None and cancelled:
            log.warning(f"Slurm does not answer. Once it does, run: scancel {' '.join(ids)}")
            return
        if queued == []:
            sweep.slurm_file.unlink(missing_ok=True)
            return


def _queued(ids: list[str]) -> list[str] | None:
    """Those of `ids` that wait or run, or None while the controller does not answer."""
    answer = _ask("squeue", "--all", "--noheader", "--format=%F", f"--user={getpass.getuser()}")
    return None if answer is None else [job for job in ids if job in answer.split()]


def _ask(*command: str) -> str | None:
    with suppress(subprocess.SubprocessError):
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    return None
