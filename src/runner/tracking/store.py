"""Opening an MLflow store, and finding or making the one run of a folder in it."""

import getpass
import glob
import importlib
import logging
import math
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from runner.errors import RunError
from runner.system.locks import file_lock
from runner.tracking.link import Link
from runner.tracking.moves import artifacts_of, follow_database
from runner.tracking.timeout import Timeout
from runner.tracking.uri import address, experiment_name, sqlite_file

if TYPE_CHECKING:
    from mlflow.entities import Run

T = TypeVar("T")

KEY_TAG = "runner.key"
_UPLOAD_SECONDS, _SLOWEST_BYTES_PER_SECOND = 20.0, 20_000
PARENT_TAG = "mlflow.parentRunId"
STATUSES = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}

# Each gives way to a value that the user has set.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_CLIENT = {
    # MLflow's own retries hide a dead server for minutes, and may create a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_CONFIGURE_LOGGING": "false",  # it would close the handlers of this process
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def import_mlflow() -> None:
    for name, value in (OFFLINE | _CLIENT).items():
        os.environ.setdefault(name, value)
    importlib.import_module("mlflow")
    # It logs a traceback, which may hold the URI, for errors that it also raises.
    logging.getLogger("mlflow.store").setLevel(logging.CRITICAL)
    logging.getLogger("alembic").setLevel(logging.WARNING)


class Store:
    def __init__(self, uri: str, timeout: Timeout | None = None) -> None:
        self.uri, self.timeout, self._database = uri, timeout or Timeout(), sqlite_file(uri)
        self.timeout.reset(math.inf)  # this is our own work, which a busy machine draws out
        import_mlflow()
        from mlflow import MlflowClient

        if self._database:
            importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
            _create_sqlite(self._database)
        self.timeout.reset()
        if self._database:
            follow_database(self._database)
        self.client = MlflowClient(uri, registry_uri=uri)
        self.timeout.reset()

    def find_run(self, run_id: str | None) -> "Run | None":
        """The run, unless this store does not have it or it was deleted."""
        from mlflow.exceptions import MlflowException

        if not run_id:
            return None
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        self.timeout.reset()
        return run if run.info.lifecycle_stage == "active" else None

    def open_run(self, folder: Path, experiment: str, name: str) -> "Run":
        """The run of `folder`, made if need be. The caller holds the folder's `link_lock`."""
        link = Link.read(folder)
        run = self.find_run(link.run_id)
        if run is None:
            link = replace(link, experiment=experiment, name=name)
            link.write(folder)
            experiment_id = self._experiment_id(experiment_name(self.uri, experiment))
            tags = {KEY_TAG: link.key, "mlflow.source.name": "gail-runner"}
            with suppress(KeyError, OSError):  # containers run under ids that have no name
                tags["mlflow.user"] = getpass.getuser()
            known = self._runs_with_key(experiment_id, link.key)
            run = known[0] if known else self.client.create_run(experiment_id, None, tags, name)
        if link.run_id_in(self.uri) != run.info.run_id:
            replace(link, uri=address(self.uri), run_id=run.info.run_id).write(folder)
        self.timeout.reset()
        return run

    def delete_twins(self, run: "Run") -> None:
        """Delete the empty run that a slow server made for a request whose sender had died."""
        for other in self._runs_with_key(run.info.experiment_id, run.data.tags.get(KEY_TAG, "")):
            if other.info.run_id != run.info.run_id and not other.data.params:
                self.client.delete_run(other.info.run_id)

    def log(
        self,
        run_id: str,
        points: Iterable[tuple[str, float, int, int]] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """A point is a metric's name, value, time in milliseconds and step."""
        from mlflow.entities import Metric, Param, RunTag

        self.client.log_batch(
            run_id,
            [Metric(*point) for point in points],
            [Param(*param) for param in params.items()],
            [RunTag(*tag) for tag in tags.items()],
            synchronous=True,
        )
        self.timeout.reset()

    def attach(self, run_id: str, files: Iterable[Path], folder: str | None = None) -> None:
        for file in filter(Path.exists, files):
            self.timeout.reset(_UPLOAD_SECONDS + file.stat().st_size / _SLOWEST_BYTES_PER_SECOND)
            try:
                self.client.log_artifact(run_id, str(file), folder)
            finally:
                self.timeout.reset()

    def attach_texts(
        self, run_id: str, texts: Mapping[str, str], folder: str | None = None
    ) -> None:
        """`texts` has the contents of files under their names."""
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in texts.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
            self.attach(run_id, Path(scratch).iterdir(), folder)

    def end_run(self, run_id: str, status: str, when: float | None = None) -> None:
        self.client.set_terminated(run_id, STATUSES[status], int(1000 * (when or time.time())))
        self.timeout.reset()

    def _runs_with_key(self, experiment_id: str, key: str) -> "list[Run]":
        return self.client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'")

    def _experiment_id(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            # Beside the database, so that it is the same place from every working folder.
            location = artifacts_of(self._database).as_uri() if self._database else None
            try:
                return self.client.create_experiment(name, location)
            except MlflowException:
                experiment = self.client.get_experiment_by_name(name)  # another job was first
                if experiment is None:
                    raise
        if experiment.lifecycle_stage != "active":
            raise RunError(
                f"the experiment '{name}' was deleted; restore it with `mlflow experiments "
                "restore`, or choose another tracking.experiment"
            )
        return str(experiment.experiment_id)


def with_store(uri: str, work: Callable[[Store], T]) -> T:
    """The result of `work`, or TimeoutError. A call to a store cannot be cut short, so it is left
    behind in the pool's thread, which does not hold up the exit."""
    timeout = Timeout()
    with ThreadPool(1) as pool:
        outcome = pool.apply_async(lambda: work(Store(uri, timeout)))
        while not outcome.ready():
            if timeout.overdue() > 0:
                raise TimeoutError(timeout.complaint())
            outcome.wait(0.2)
        return outcome.get()


def _create_sqlite(path: Path) -> None:
    """Make the database unless it is there. MLflow's migrations survive neither a second process
    nor a kill, so one process runs them on a scratch file, which takes the name once whole."""
    from mlflow import MlflowClient

    def exists() -> bool:
        return path.exists() and path.stat().st_size > 0

    if exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(Path(f"{path}.lock")):
        if not exists():
            for left_over in path.parent.glob(f"{glob.escape(path.name)}.{'?' * 32}.partial*"):
                left_over.unlink()
            scratch = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
            MlflowClient(f"sqlite:///{scratch}")
            scratch.replace(path)
