"""Writing files whole, and never over one that the user may still want."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.errors import InputError


class Output:
    """A file that the user names, or one whose name follows from such a name.

    Making one refuses a bad place before any work is done. What is there already is replaced only
    with `overwrite`, or if `is_ours` tells that it is an earlier version of this very output.
    """

    def __init__(
        self,
        path: Path | str,
        overwrite: bool = False,
        is_ours: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self.path, self._overwrite, self._is_ours = Path(path).expanduser(), overwrite, is_ours
        self._written: tuple[int, int] | None = None
        with writing(self.path), tempfile.TemporaryFile(dir=self.path.parent):
            self._check()

    @contextmanager
    def open(self) -> Iterator[Path]:
        """A scratch path with the same suffix. Once written whole, it takes the file's place."""
        folder = self.path.absolute().parent
        with writing(self.path), tempfile.TemporaryDirectory(".partial", ".", folder) as inside:
            yield (scratch := Path(inside, "output").with_suffix(self.path.suffix))
            self._check()  # the work may have taken hours
            _move(scratch, self.path)
            self._written = stamp(self.path)

    def write(self, contents: bytes) -> None:
        with self.open() as scratch:
            scratch.write_bytes(contents)

    def _check(self) -> None:
        path = self.path
        if not os.path.lexists(path):
            return
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "no ordinary file"
            raise InputError(f"{path} is {kind}, and is left as it is. Name a file.")
        ours = path.is_file() and (stamp(path) == self._written or self._is_ours(path))
        if not (ours or self._overwrite):
            raise InputError(
                f"{path} already exists, and is left as it is. Choose another name, or add "
                "overwrite=true."
            )


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """For a file of our own: a scratch path that replaces `path` once it is written whole."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        _move(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of a file at a place that the user chose, and explain a failure there."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a writable folder with room."
        ) from None


def _move(scratch: Path, path: Path) -> None:
    """Only once it is on the disk."""
    with scratch.open("rb+") as file:
        os.fsync(file.fileno())
    scratch.replace(path)


def stamp(path: Path) -> tuple[int, int]:
    """Size and time of the last change; zeros for a file that is not there."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
