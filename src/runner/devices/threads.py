"""How many CPU threads a run may use, and how many pay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from runner.cgroups import cgroup_folders

# Multiply-adds in one pass of a batch through the policy. With less than this for each thread,
# waking the threads costs more than they save.
WORK_PER_THREAD = 16_000_000
MOST_THREADS = 8

# A launcher that shares one machine among jobs gives each job's share here.
CORES_VARIABLE = "GAIL_RUNNER_CORES"


def usable_cores(root: Path = Path("/")) -> int:
    """The tightest of CPU affinity, cgroup quotas, Slurm's allocation and a launcher's share."""
    affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    limits = [len(affinity) if affinity else os.cpu_count() or 1, *_cgroup_quotas(root)]
    for variable in (CORES_VARIABLE, "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if os.environ.get(variable, "").isdigit():
            limits.append(int(os.environ[variable]))
    return max(1, min(limits))


def default_threads(work: int, device: torch.device) -> int:
    if device.type == "cuda":
        return 1
    return max(1, min(work // WORK_PER_THREAD, MOST_THREADS, usable_cores()))


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _cgroup_quotas(root: Path) -> Iterator[int]:
    """Whole cores granted by each CPU quota that applies to this process."""
    for version, folder in cgroup_folders("cpu", root):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if version == 1 else ["cpu.max"]
        # Without a quota the files are absent, or hold "max" or -1.
        with suppress(OSError, ValueError):
            quota, period = " ".join((folder / name).read_text() for name in files).split()
            if int(quota) > 0:
                yield int(quota) // int(period)
