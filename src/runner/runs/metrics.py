"""Writing metrics.jsonl."""

import json
import os
from collections.abc import Mapping
from pathlib import Path


class MetricsFile:
    def __init__(self, path: Path, through_step: int) -> None:
        """Keep the whole lines up to a checkpoint's step. The run will write the rest again."""
        self._path = path
        with path.open("ab+") as file:
            file.seek(0)
            kept = 0
            for line in file:
                try:
                    if not line.endswith(b"\n") or json.loads(line)["step"] > through_step:
                        break
                except ValueError:
                    break
                kept += len(line)
            file.truncate(kept)

    def append(self, line: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")

    def sync(self) -> None:
        """Before a checkpoint: the lines that it stands for must survive whatever it survives."""
        with self._path.open("a") as file:
            os.fsync(file.fileno())
