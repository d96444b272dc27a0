"""Bringing an MLflow run up to date with its run folder."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice

from runner.errors import InputError, RunError
from runner.runs.folder import RunFolder
from runner.runs.metrics import read_rows
from runner.runs.record import Result, Status
from runner.tracking import fields
from runner.tracking.model import log_model
from runner.tracking.store import PARENT_TAG, Store
from runner.tracking.sweep import parent_of

_BATCH = 1000  # the most points that MLflow takes in one request


class Mirror:
    """Sends what the store lacks, judged by what the store has, so every step can be repeated.

    The caller holds the folder's `link_lock`. After an error it makes a new Mirror, because
    a request that failed may still have arrived.
    """

    def __init__(self, store: Store, folder: RunFolder, experiment: str) -> None:
        self._store, self._client, self._folder = store, store.client, folder
        self._info = info = folder.read_info()
        self._run = store.open_run(folder.path, experiment, info.name or folder.path.name)
        self.run_id: str = self._run.info.run_id
        self.points_sent = 0
        self._names = fields.Names()  # of the metrics
        self._offset = 0  # how far metrics.jsonl has been read
        settings = folder.read_as_stored()
        params, self._users = fields.as_fields(settings), fields.user_tags(settings)
        tags = fields.setting_tags(params) | fields.provenance_tags(info)
        if parent := parent_of(store, info.sweep or {}, experiment):
            tags[PARENT_TAG] = parent
        new = {name: text for name, text in params.items() if name not in self._run.data.params}
        tags = {
            k: v for k, v in (tags | {"folder": str(folder.path)}).items() if k not in self._users
        }
        store.log(self.run_id, params=new, tags=tags | self._new_description(params))
        self._stored = {key: self._stored_steps(key) for key in self._run.data.metrics}

    def begin(self) -> None:
        """Show the run as going on, with nothing left of how an earlier attempt ended."""
        if self._run.info.status != "RUNNING":
            self._client.update_run(self.run_id, status="RUNNING")
        self._delete_result_tags(keep={})
        self._store.attach(self.run_id, [self._folder.config_file, self._folder.info_file])

    def send_metrics(self) -> None:
        points = self._unsent_points()
        while batch := list(islice(points, _BATCH)):
            self._store.log(self.run_id, batch)
            self.points_sent += len(batch)

    def end(self, result: Result | None) -> Status:
        """Send the rest. `result` is None for a run that was killed before it could write one."""
        folder = self._folder
        status: Status = result.status if result else "interrupted"
        written = [folder.result_file, folder.metrics_file, folder.config_file]
        ended = next(file for file in written if file.exists()).stat().st_mtime
        # A run that is first sent after its end has no duration to show.
        ended = max(ended, self._run.info.start_time / 1000)
        if status != "finished":  # first, as there may be no time for more
            self._store.end_run(self.run_id, status, ended)
        self.send_metrics()
        tags = fields.result_tags(result) if result else {}
        self._delete_result_tags(keep=tags)
        tags |= fields.provenance_tags(folder.read_info())
        self._store.log(self.run_id, tags={k: v for k, v in tags.items() if k not in self._users})
        self._store.attach(self.run_id, [*written[1:], folder.info_file, folder.log_file])
        if result:
            self._send_result(result, ended)
            linked = asdict(replace(result, mlflow_run_id=self.run_id))
            self._store.attach_texts(self.run_id, {"result.json": json.dumps(linked, indent=2)})
        self._store.delete_twins(self._run)
        if status == "finished":  # last, so that FINISHED means that everything is there
            if folder.policy_file.exists():
                self._store.attach(self.run_id, [folder.policy_file])
                log_model(self._store, self.run_id, folder.policy_file)
            self._store.end_run(self.run_id, status, ended)
        self._note_run_id()
        return status

    def _new_description(self, params: dict[str, str]) -> dict[str, str]:
        """Only what has changed in the folder is sent, so that edits made in MLflow stay."""
        stored = self._run.data.tags
        sent = {k.removeprefix("config."): v for k, v in stored.items() if k.startswith("config.")}
        if sent.get("name", "null") != params.get("name", "null"):
            self._client.update_run(self.run_id, name=self._info.name)
        for key in sent.keys() - params.keys():
            if key.startswith("tags."):
                for name in {f"config.{key}", key.removeprefix("tags.")} & stored.keys():
                    self._client.delete_tag(self.run_id, name)
        if sent.get("notes", "null") == params.get("notes", "null"):
            return {key: text for key, text in self._users.items() if key != fields.NOTES_TAG}
        return {fields.NOTES_TAG: ""} | self._users

    def _send_result(self, result: Result, ended: float) -> None:
        """At the run's last step, not the policy's: MLflow shows the point of the highest step."""
        shown = self._run.data.metrics
        points = [
            (name, value, round(1000 * ended), result.steps)
            for name, value in fields.result_metrics(result).items()
            if shown.get(name) != value or result.steps not in self._stored[name]
        ]
        self._store.log(self.run_id, points)

    def _stored_steps(self, key: str) -> set[int]:
        steps = {point.step for point in self._client.get_metric_history(self.run_id, key)}
        self._store.timeout.reset()
        return steps

    def _unsent_points(self) -> Iterator[tuple[str, float, int, int]]:
        file = self._folder.metrics_file
        try:
            for row, end in read_rows(file, self._offset):
                step = int(row.pop("step"))
                row |= fields.expert_metrics(row, self._info)
                # The clock of training, not of sending: curves against time are then true after
                # a resume or a late sync, and the store drops a point that arrives twice.
                timestamp = self._run.info.start_time + round(1000 * row["train_seconds"])
                for name, value in ((self._names[key], row[key]) for key in row):
                    if value is not None and step not in self._stored.get(name, ()):
                        yield name, float(value), timestamp, step
                self._offset = end
        except (InputError, KeyError, TypeError, ValueError):
            raise RunError(f"{file} has a damaged line at byte {self._offset}") from None

    def _delete_result_tags(self, keep: dict[str, str]) -> None:
        tags = self._run.data.tags
        for name in [n for n in tags if n.startswith(fields.RESULT_PREFIX) and n not in keep]:
            self._client.delete_tag(self.run_id, name)
            del tags[name]

    def _note_run_id(self) -> None:
        """Only the holder of a folder's lock writes its result. A trainer adds the id itself."""
        with suppress(InputError):
            if self._result_lacking_id():
                with self._folder.locked(wait=False):
                    if result := self._result_lacking_id():
                        self._folder.write_result(replace(result, mlflow_run_id=self.run_id))

    def _result_lacking_id(self) -> Result | None:
        result = self._folder.read_result()
        return result if result and result.mlflow_run_id != self.run_id else None
