"""How many CPU threads a run may use, and how many pay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch
from threadpoolctl import threadpool_limits

# Multiply-adds in one pass of a batch through the policy. With less than this for each thread,
# waking the threads costs more than they save.
WORK_PER_THREAD = 16_000_000
MOST_THREADS = 8

# A launcher that shares one machine among jobs gives each job's share here.
CORES_VARIABLE = "GAIL_RUNNER_CORES"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def usable_cores() -> int:
    """The tightest of CPU affinity, a cgroup quota, Slurm's allocation and a launcher's share."""
    given = map(os.getenv, (CORES_VARIABLE, "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"))
    return max(1, min([joblib.cpu_count(), *(int(n) for n in given if n and n.isdigit())]))


def default_threads(work: int, device: torch.device) -> int:
    if device.type == "cuda":
        return 1
    # OpenMP takes a list, whose first number is for the outermost level.
    given = (os.getenv(name, "").partition(",")[0].strip() for name in _THREAD_VARIABLES)
    caps = [int(count) for count in given if count.isdigit() and int(count)]
    return max(1, min(work // WORK_PER_THREAD, MOST_THREADS, usable_cores(), *caps))


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):  # for the compiled update's large products
            yield
    finally:
        torch.set_num_threads(before)
