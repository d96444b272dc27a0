"""Sharing out one machine's cores and GPUs among the jobs that run on it at once."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import filelock


@dataclass(frozen=True)
class Allocation:
    """What each of `workers` jobs at a time may use. The default leaves a job everything."""

    workers: int = 1
    variables: dict[str, str] = field(default_factory=dict)
    gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them

    @contextmanager
    def take(self, device: str, locks: Path) -> Iterator[dict[str, str]]:
        """The environment variables of one job. A job that names its GPU keeps that one."""
        if len(self.gpus) < 2 or device not in ("auto", "cuda"):
            yield self.variables
            return
        # Seats go round the GPUs, and the lowest free seat is taken, which keeps the load even.
        for seat in itertools.count():
            lock = filelock.FileLock(locks / f".seat-{seat}.lock", blocking=False)
            with suppress(filelock.Timeout), lock:
                yield self.variables | {"CUDA_VISIBLE_DEVICES": self.gpus[seat % len(self.gpus)]}
                return


def allocate(asked: int, jobs: int, wants_gpu: bool) -> Allocation:
    """`asked` counts workers as joblib does: -1 is one for each core, -2 leaves a core free."""
    import torch  # only now: a serial sweep's own process does without it

    from runner.devices.threads import CORES_VARIABLE, usable_cores

    cores = usable_cores()
    workers = max(1, min(jobs, asked if asked > 0 else cores + 1 + asked))
    gpus = gpu_names(torch.cuda.device_count()) if wants_gpu else ()
    return Allocation(workers, {CORES_VARIABLE: str(max(1, cores // workers))}, gpus)


def gpu_names(count: int) -> tuple[str, ...]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if visible is None else visible.split(",")[:count]
    return tuple(name.strip() for name in names)
