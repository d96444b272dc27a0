"""How much memory this process may still take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from runner.cgroups import cgroup_folders

# By cgroup version: the limit, the use, and the entry of memory.stat for the page cache, which
# counts as used but is given up on demand.
_CGROUP_NAMES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    2: ("memory.max", "memory.current", "inactive_file"),
}


def available_memory() -> int:
    """Free bytes: the machine's, or fewer where a container or a Slurm job sets a limit."""
    return min([psutil.virtual_memory().available, *cgroup_headroom()])


def cgroup_headroom(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each memory limit that applies to this process."""
    for version, folder in cgroup_folders("memory", root):
        limit_file, use_file, cache_entry = _CGROUP_NAMES[version]
        try:
            limit = (folder / limit_file).read_text().strip()
            used = int((folder / use_file).read_text())
        except OSError:
            continue
        if limit != "max":
            yield max(0, int(limit) - used + _statistic(folder, cache_entry))


def _statistic(folder: Path, entry: str) -> int:
    file = folder / "memory.stat"
    lines = file.read_text().splitlines() if file.exists() else []
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{entry} ")), 0)


def format_bytes(n: int) -> str:
    """A size as people read it: `1.5 GiB`."""
    size = float(n)
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if size < 1024 or unit == "PiB":
            break
        size /= 1024
    return f"{n} B" if unit == "B" else f"{size:.1f} {unit}"
