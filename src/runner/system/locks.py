"""Lock files, also where a file system has no flock, as Lustre often has not."""

import errno
import fcntl
from pathlib import Path

import filelock


def file_lock(path: Path) -> filelock.BaseFileLock:
    """Without flock, filelock takes a file with its holder's process id in it for the lock.

    An empty one, which a folder brings along from another file system, would be held for ever.
    """
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        if error.errno == errno.ENOSYS and path.exists() and not path.stat().st_size:
            path.unlink(missing_ok=True)
    return filelock.FileLock(path)
