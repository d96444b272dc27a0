"""mlflow.json: which MLflow run mirrors a folder."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

import filelock

from runner.errors import InputError
from runner.runs.folder import write_json
from runner.system.locks import file_lock
from runner.tracking.uri import address

LINK_FILE = "mlflow.json"


@dataclass(frozen=True)
class Link:
    """The key is saved before the run is made and is a tag of it, so a kill cannot lose the run."""

    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    uri: str | None = None
    experiment: str | None = None
    name: str | None = None
    run_id: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "Link":
        path = folder / LINK_FILE
        try:
            return cls(**json.loads(path.read_text()))
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). Delete it to start a new MLflow run."
            ) from None

    def write(self, folder: Path) -> None:
        write_json(folder / LINK_FILE, asdict(self))

    def run_id_in(self, uri: str) -> str | None:
        return self.run_id if self.uri == address(uri) else None


def link_lock(folder: Path) -> filelock.BaseFileLock:
    """Held by whoever writes to the folder's MLflow run."""
    return file_lock(folder / ".mlflow.lock")
