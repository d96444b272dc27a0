"""The control groups through which a container or a Slurm job limits this process."""

from collections.abc import Iterator
from pathlib import Path


def cgroup_folders(controller: str, root: Path) -> Iterator[tuple[int, Path]]:
    """(version, folder) of this process's groups and their ancestors, whose limits all apply.

    A folder may be missing, or lack the controller's files: containers hide the upper levels.
    """
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)  # version 2 names no controllers
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            yield 1 if controllers else 2, root / "sys/fs/cgroup" / controllers / level
