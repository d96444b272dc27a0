"""metrics.jsonl: one JSON object a line, in the order of their steps."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from runner.errors import InputError

Row = dict[str, float]


def whole_lines(path: Path, offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Lines from `offset` on, each with where it ends. One that is torn or unfinished is left."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if line.endswith(b"\n"):
                yield line, (offset := offset + len(line))
            else:
                return


def read_rows(path: Path, offset: int = 0) -> Iterator[tuple[Row, int]]:
    for line, end in whole_lines(path, offset):
        try:
            row = json.loads(line)
            row["step"] = int(row["step"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} cannot be read (a damaged line at byte {end - len(line)}). "
                "Restore it from a copy."
            ) from None
        yield row, end


class MetricsFile:
    def __init__(self, path: Path, through_step: int) -> None:
        """Keep the sound lines up to a checkpoint's step. The run will write the rest again."""
        self._path, kept = path, 0
        with suppress(InputError):
            for row, end in read_rows(path):
                kept = end if row["step"] <= through_step else kept
        with path.open("ab") as file:
            file.truncate(kept)

    def append(self, row: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")

    def sync(self) -> None:
        """Before a checkpoint: the lines that it stands for must survive whatever it survives."""
        with self._path.open("a") as file:
            os.fsync(file.fileno())
