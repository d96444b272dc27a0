"""What a launcher calls for each job: it starts the job's process and sees it to its end."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.sweeps.allocation import Allocation
from runner.sweeps.job import RECORDED_FAILURE, REQUEUE_SIGNAL, STOP_SIGNALS
from runner.sweeps.outcomes import record_failure
from runner.sweeps.plan import Plan, SweepFolder

_POLL_SECONDS = 0.1
_STOPPED = {status for number in STOP_SIGNALS for status in (-number, 128 + number)}


@dataclass(frozen=True)
class Supervisor:
    """Launchers pickle this, some of them into files, so it holds no settings."""

    path: Path
    parent_run_id: str | None
    allocation: Allocation
    parcel: bytes = field(repr=False)  # from `supplied.packed`

    def checkpoint(self, number: int) -> Any:
        """What submitit queues again when a job runs out of time."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, number)

    def __call__(self, number: int) -> None:
        sweep = SweepFolder(self.path)
        if not sweep.go_file.exists():
            return
        plan = sweep.read_plan()
        if plan.launcher.name.startswith("submitit"):
            self._run_under_submitit(sweep, plan, number)
        else:
            self._run(sweep, plan, number)

    def _run_under_submitit(self, sweep: SweepFolder, plan: Plan, number: int) -> None:
        """submitit's handler requeues and exits at once, so it is held back for the checkpoint."""
        received: list[int] = []
        requeue = signal.getsignal(REQUEUE_SIGNAL)
        for stop_signal in STOP_SIGNALS:
            signal.signal(stop_signal, lambda caught, _: received.append(caught))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        status = self._run(sweep, plan, number, received)
        unfinished = status not in (0, RECORDED_FAILURE) and sweep.go_file.exists()
        if unfinished and REQUEUE_SIGNAL in received and callable(requeue):
            requeue(REQUEUE_SIGNAL, None)
        if status and plan.launcher.name == "submitit_slurm":  # so that Slurm's records show it
            sys.exit(128 + received[0] if received else 1)

    def _run(self, sweep: SweepFolder, plan: Plan, number: int, signals: Sequence[int] = ()) -> int:
        """The job's exit status. It is stopped once the sweep is, or `signals` gets an entry."""
        job = plan.jobs[number]
        folder = sweep.of(job)
        folder.path.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-u", "-m", "runner.sweeps.job", str(self.path)]
        command += [str(number), *filter(None, [self.parent_run_id])]
        device = plan.changes.get("device", job.settings["device"])
        stopping = False
        with (
            self.allocation.take(device, sweep.path) as variables,
            folder.log_file.open("ab") as output,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
            ) as process,
        ):
            assert process.stdin is not None
            with (
                suppress(BrokenPipeError),
                open(process.stdin.fileno(), "wb", closefd=False) as pipe,
            ):
                pipe.write(self.parcel)
            while process.poll() is None:
                if not stopping and (signals or not sweep.go_file.exists()):
                    stopping = True
                    process.terminate()  # never SIGINT: after a Ctrl-C it would be the second
                time.sleep(_POLL_SECONDS)
        status = process.returncode
        if not stopping and status not in (0, RECORDED_FAILURE, *_STOPPED):
            record_failure(sweep, plan, job, _cause_of_death(status))
        return status


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return (
            "The job's process was killed (SIGKILL), as happens when memory runs out. "
            "Give it more memory, or run fewer jobs at once."
        )
    how = f"died ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    return f"The job's process {how}. Its last output is in its train.log."
