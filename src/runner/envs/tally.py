"""The count of all the calls that a run's environments have answered."""

import json
import os
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from runner.errors import InputError
from runner.system.files import atomic_path


@dataclass
class Tally:
    steps: int = 0
    resets: int = 0
    _file: FileIO | None = None

    @classmethod
    def read(cls, path: Path) -> "Tally":
        try:
            counts = json.loads(path.read_bytes())
            return cls(int(counts["env_steps"]), int(counts["env_resets"]))
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} cannot be read ({error}). Restore it from a copy.") from None

    def keep_in(self, path: Path) -> None:
        """From now on `note` writes there, so that not even a SIGKILL loses a step."""
        if not path.exists():
            with atomic_path(path) as scratch:
                scratch.write_bytes(self._text())
        self._file = self._file or FileIO(path, "r+")

    def note(self) -> None:
        """The text never gets shorter, so it is written over the last."""
        if self._file:
            os.pwrite(self._file.fileno(), self._text(), 0)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _text(self) -> bytes:
        return b'{"env_steps": %d, "env_resets": %d}\n' % (self.steps, self.resets)
