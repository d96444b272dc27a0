"""How much memory this process may still take."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import humanize
import psutil

# For cgroup versions 1 and 2: the limit, the use, and the entry of memory.stat for the page cache,
# which counts as used but is given up on demand.
_CGROUP_NAMES = {
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    "": ("memory.max", "memory.current", "inactive_file"),
}


def available_memory() -> int:
    """Free bytes: the machine's, or fewer where a container, a Slurm job or ulimit sets a limit."""
    return min([psutil.virtual_memory().available, *cgroup_headroom(), *_ulimit_headroom()])


def _ulimit_headroom() -> Iterator[int]:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit != resource.RLIM_INFINITY:
        yield max(0, limit - psutil.Process().memory_info().vms)


def cgroup_headroom(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each limit of this process's control groups and their ancestors."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if names := _CGROUP_NAMES.get(controllers):
                group = Path(path.lstrip("/"))
                for level in (group, *group.parents):
                    yield from _headroom(root / "sys/fs/cgroup" / controllers / level, *names)


def _headroom(folder: Path, limit: str, used: str, cache: str) -> Iterator[int]:
    with suppress(OSError, ValueError):  # containers hide upper levels, and "max" is no limit
        left = int((folder / limit).read_text()) - int((folder / used).read_text())
        with suppress(OSError, ValueError):
            statistics = (folder / "memory.stat").read_text().split()
            left += int(statistics[statistics.index(cache) + 1])
        yield max(0, left)


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports it as a RuntimeError, on the CPU and on a GPU."""
    signs = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def format_bytes(size: int) -> str:
    return humanize.naturalsize(size, binary=True)
