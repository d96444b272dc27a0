"""Bringing an MLflow run up to date with its run folder."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.runs.folder import Result, RunFolder
from runner.runs.metrics import read_rows
from runner.tracking import fields
from runner.tracking.model import write_model
from runner.tracking.store import PARENT_TAG, Store
from runner.tracking.sweep import parent_of

if TYPE_CHECKING:
    from mlflow.entities import Metric

_BATCH = 1000  # the most points that MLflow takes in one request


class Mirror:
    """Sends what the store lacks, judged by what the store has, so every step can be repeated.

    The caller holds the folder's `link_lock`. After an error it makes a new Mirror, because
    a request that failed may still have arrived.
    """

    def __init__(self, store: Store, folder: RunFolder, experiment: str) -> None:
        self._store, self._client, self._folder = store, store.client, folder
        self._experiment = experiment
        self._info = folder.read_info()
        name = self._info.get("name") or folder.path.name
        self._run = store.open_run(folder.path, experiment, name)
        self.run_id: str = self._run.info.run_id
        self.points_sent = 0
        self._offset = 0
        self._send_description()
        self._stored = {key: self._stored_steps(key) for key in self._run.data.metrics}

    def begin(self) -> None:
        """Show the run as going on, with nothing left of how an earlier attempt ended."""
        if self._run.info.status != "RUNNING":
            self._client.update_run(self.run_id, status="RUNNING")
        self._delete_result_tags(keep={})
        self._attach(self._folder.config_file, self._folder.info_file)

    def send_metrics(self) -> None:
        for points, offset in self._unsent_points():
            if points:
                self._client.log_batch(self.run_id, metrics=points, synchronous=True)
            self._offset = offset
            self.points_sent += len(points)
            self._store.watchdog.reset()

    def end(self, result: Result | None) -> None:
        """Send the rest. `result` is None for a run that was killed before it could write one."""
        folder = self._folder
        status = result.status if result else "interrupted"
        written = [folder.result_file, folder.metrics_file, folder.config_file]
        ended = next(file for file in written if file.exists()).stat().st_mtime
        # A run that is first sent after its end has no duration to show.
        ended = max(ended, self._run.info.start_time / 1000)
        self._note_run_id()
        if status != "finished":  # first, as there may be no time for more
            self._store.end_run(self.run_id, status, ended)
        self.send_metrics()
        tags = fields.result_tags(result) if result else {}
        self._delete_result_tags(keep=tags)
        self._store.set_tags(self.run_id, fields.provenance_tags(folder.read_info()) | tags)
        self._attach(*written, folder.info_file, folder.log_file)
        self._store.delete_twins(self._run)
        if status == "finished":  # last, so that FINISHED means that everything is there
            self._send_policy()
            self._store.end_run(self.run_id, status, ended)

    def _send_description(self) -> None:
        from mlflow.entities import Param

        params = fields.as_fields(self._folder.read_as_stored())
        new = [Param(*param) for param in params.items() if param[0] not in self._run.data.params]
        self._client.log_batch(self.run_id, params=new, synchronous=True)
        tags = fields.setting_tags(params) | fields.provenance_tags(self._info)
        tags["folder"] = str(self._folder.path)
        sweep = self._info.get("sweep")
        if sweep and (parent := parent_of(self._store, sweep, self._experiment)):
            tags[PARENT_TAG] = parent
        self._store.set_tags(self.run_id, tags)

    def _stored_steps(self, key: str) -> set[int]:
        steps = {point.step for point in self._client.get_metric_history(self.run_id, key)}
        self._store.watchdog.reset()
        return steps

    def _unsent_points(self) -> "Iterator[tuple[list[Metric], int]]":
        """Batches of new points, each with the offset in metrics.jsonl up to which it reaches."""
        batch: list[Metric] = []
        offset = self._offset
        for row, end in read_rows(self._folder.metrics_file, offset):
            points = self._points(row)
            if len(batch) + len(points) > _BATCH:
                yield batch, offset
                batch = []
            batch += points
            offset = end
        yield batch, offset

    def _points(self, row: dict[str, Any]) -> "list[Metric]":
        from mlflow.entities import Metric

        step = row["step"]
        # The clock of training, not of sending: curves against time are then true after a
        # resume or a late sync, and the store drops a point that arrives twice.
        timestamp = self._run.info.start_time + round(1000 * row["train_seconds"])
        values = {fields.legal_name(key): value for key, value in row.items() if key != "step"}
        return [
            Metric(key, float(value), timestamp, step)
            for key, value in values.items()
            if value is not None and step not in self._stored.get(key, ())
        ]

    def _delete_result_tags(self, keep: dict[str, str]) -> None:
        tags = self._run.data.tags
        for name in [n for n in tags if n.startswith(fields.RESULT_PREFIX) and n not in keep]:
            self._client.delete_tag(self.run_id, name)
            del tags[name]

    def _attach(self, *files: Path) -> None:
        self._store.attach(self.run_id, [file for file in files if file.exists()])

    def _send_policy(self) -> None:
        if not self._folder.policy_file.exists():
            return
        self._attach(self._folder.policy_file)
        with tempfile.TemporaryDirectory() as scratch:
            write_model(Path(scratch), self._folder.policy_file, self.run_id)
            self._client.log_artifacts(self.run_id, scratch, "model")
        self._store.watchdog.reset()

    def _note_run_id(self) -> None:
        # One write in place: replacing the file could bring back one that a resume just removed.
        with suppress(FileNotFoundError), self._folder.result_file.open("rb+", buffering=0) as file:
            old = file.read()
            values = json.loads(old)
            if values.get("mlflow_run_id") != self.run_id:
                new = json.dumps(values | {"mlflow_run_id": self.run_id}, indent=2) + "\n"
                file.seek(0)
                file.write(new.encode().ljust(len(old)))
