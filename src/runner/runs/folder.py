"""The run folder: the record of a run, readable without torch or MLflow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import filelock
import yaml
from pydantic import TypeAdapter, ValidationError

from runner.config.schema import RunConfig
from runner.errors import InputError
from runner.migrations.records import upgraded_result
from runner.migrations.settings import stored_config, upgraded
from runner.runs.metrics import Row, read_rows
from runner.runs.record import FORMAT_VERSION, Result, RunInfo
from runner.system.files import atomic_path
from runner.system.locks import file_lock

Record = TypeVar("Record")
_adapter: Any = cache(TypeAdapter)
_YAML = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_RESTORE = "Restore it from a copy."


def run_name(given: str | None, job: str | None) -> str:
    """The user's name for a run or its sweep, and what sets a job apart there."""
    return " ".join(filter(None, [given, job]))


def as_plain(info: RunInfo) -> dict[str, Any]:
    return asdict(info) | {"source": info.source.model_dump()}


def write_json(path: Path, values: Any) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(values, indent=2, allow_nan=False) + "\n")


def check_format(version: int, what: Path, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise InputError(
            f"{what} has format version {version}, and this gail-runner reads versions up to "
            f"{newest}. Upgrade gail-runner to open it."
        )


def read_values(path: Path, remedy: str = _RESTORE) -> dict[str, Any]:
    """A JSON or YAML file of ours."""
    try:
        text = path.read_text()
        values = json.loads(text) if path.suffix == ".json" else yaml.load(text, _YAML)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read ({error}). {remedy}") from None
    values = checked(dict[str, Any], values, path, remedy)
    check_format(checked(int, values.get("format_version", FORMAT_VERSION), path, remedy), path)
    return values


def checked(kind: type[Record], values: Any, path: Path, remedy: str = _RESTORE) -> Record:
    """`values` come from the file `path`."""
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        raise InputError(f"{path} cannot be read ({cause}). {remedy}") from None


def read_record(kind: type[Record], path: Path, remedy: str = _RESTORE) -> Record:
    return checked(kind, read_values(path, remedy), path, remedy)


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().resolve()
        self.config_file = self.path / "config.yaml"
        self.states_file = self.path / "states.npz"
        self.probe_file = self.path / "probe.npz"
        self.calls_file = self.path / "calls.json"
        self.episodes_file = self.path / "episodes.txt"
        self.info_file = self.path / "run.json"
        self.result_file = self.path / "result.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.policy_file = self.path / "policy.zip"
        self.log_file = self.path / "train.log"
        self.checkpoints = self.path / "checkpoints"

    @classmethod
    def existing(cls, path: Path | str) -> "RunFolder":
        folder = cls(path)
        if not folder.holds_run():
            raise InputError(
                f"{path} is not a run folder: it has no config.yaml. "
                "Name the folder that the run printed when it began, under outputs/."
            )
        folder.read_info()
        return folder

    def holds_run(self) -> bool:
        return self.config_file.is_file()

    def check_unused(self) -> None:
        """Of a folder with no run. A start that was killed leaves an empty metrics.jsonl."""
        own: tuple[Path, ...] = (
            self.policy_file,
            self.states_file,
            self.probe_file,
            self.result_file,
        )
        own += self.calls_file, self.episodes_file
        taken = [
            path for path in (*own, self.metrics_file) if path.exists() and path.stat().st_size
        ]
        if self.info_file.exists() and b'"format_version"' not in self.info_file.read_bytes():
            taken.append(self.info_file)
        for path in (*taken, *self.checkpoints.glob("step-*.pt")):
            raise InputError(
                f"{path} is in the run's way, and is left as it is. Choose another folder."
            )

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock when its holder dies.

        The wait is for a mirror, which holds it for as long as it takes to write one file.
        """
        lock = file_lock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=1 if wait else 0)
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {self.path}. Wait for it to end, or stop it. "
                f"If it was killed on another machine, delete {lock.lock_file}."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Choose a writable folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def discard_if_empty(self) -> None:
        with suppress(OSError):
            if all(entry.name == ".lock" for entry in self.path.iterdir()):
                (self.path / ".lock").unlink(missing_ok=True)
                self.path.rmdir()

    def read_as_stored(self) -> dict[str, Any]:
        """config.yaml as plain values."""
        return read_values(self.config_file)

    def read_settings(self) -> dict[str, Any]:
        """The same, with the keys that have been added since."""
        return upgraded(self.read_as_stored(), self.read_info().source)

    def read_config(self) -> RunConfig:
        """The same, checked. This imports the run's algorithm and learner."""
        return stored_config(self.read_as_stored(), self.read_info().source, self.path)

    def write_settings(self, settings: dict[str, Any]) -> None:
        with atomic_path(self.config_file) as scratch:
            scratch.write_text(yaml.safe_dump(settings, sort_keys=False))

    def read_info(self) -> RunInfo:
        return read_record(RunInfo, self.info_file) if self.info_file.exists() else RunInfo()

    def write_info(self, info: RunInfo) -> None:
        write_json(self.info_file, as_plain(info))

    def read_result(self) -> Result | None:
        """None while the run goes on, and after a kill that left it no time to write."""
        if not self.result_file.exists():
            return None
        values = read_values(self.result_file)
        if self.holds_run():
            values = upgraded_result(values, self.read_as_stored)
        return checked(Result, values, self.result_file)

    def write_result(self, result: Result) -> None:
        write_json(self.result_file, {"status": result.status} | asdict(result))

    def read_metrics(self) -> list[Row]:
        return [row for row, _ in read_rows(self.metrics_file)]
