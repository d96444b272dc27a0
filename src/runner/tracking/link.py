"""mlflow.json: which MLflow run mirrors a folder."""

import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

import filelock

from runner.runs.folder import read_record, write_json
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
        path, remedy = folder / LINK_FILE, "Delete it to start a new MLflow run."
        return read_record(cls, path, remedy) if path.exists() else cls()

    def write(self, folder: Path) -> None:
        write_json(folder / LINK_FILE, asdict(self))

    def run_id_in(self, uri: str) -> str | None:
        return self.run_id if self.uri == address(uri) else None


def link_lock(folder: Path) -> filelock.BaseFileLock:
    """Held by whoever writes to the folder's MLflow run."""
    return file_lock(folder / ".mlflow.lock")
