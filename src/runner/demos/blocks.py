"""What a reader yields: a file's arrays under the file's own names or numbers, not yet read."""

import re
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from charset_normalizer import from_bytes
from natsort import natsort_key

from runner.errors import InputError


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known from a header. `read` works while its reader is running."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]


class Block(NamedTuple):
    """Arrays that belong together: a whole flat file, or one episode of a file that lists them."""

    where: str  # how messages name it
    entries: Mapping[str, Stored]
    table: bool = False  # one entry a column, so `obs_0` and `obs_1` make one vector
    listed: bool = False  # the file presents it as one episode
    lines: Sequence[int] | None = None  # the line of a text file that each row came from
    warnings: Sequence[str] = ()

    @property
    def contents(self) -> str:
        return listing([f"{name} {stored.shape}" for name, stored in self.entries.items()])


@contextmanager
def in_memory(where: object) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # they hold what has been read
        raise InputError(f"{where} does not fit in memory. Split it into files.") from None


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"{where} may not be read by this user. Change its permissions.") from None
    except Exception as error:  # each library has its own kinds, and damage can raise any
        cause = str(error).strip().split("\n")[0][:200] or type(error).__name__
        raise InputError(f"{where} is cut off or damaged ({cause}). Save it again.") from None


def read_text(path: Path, most: int = -1) -> str:
    with path.open("rb") as file:
        return re.sub(r"\r\n?", "\n", str(from_bytes(file.read(most), threshold=1).best() or ""))


def place(lines: Sequence[int] | None, row: int) -> str:
    """Where a row is, for a message: by its line if it came from a text file."""
    return f"row {row}" if lines is None else f"line {lines[row]}"


def natural_order(name: object) -> tuple[Any, str]:
    """A sort key that puts `episode_2` before `episode_10`."""
    return natsort_key(str(name).lower()), str(name)


def listing(names: Collection[str], most: int = 20) -> str:
    """Names for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name[:60]}'" for name in list(names)[:most]) + rest if names else "nothing"
