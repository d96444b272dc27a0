"""The run folder: the record of a run, readable without torch or MLflow."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import filelock
import yaml

from runner.config.migrate import stored_config, upgraded
from runner.config.schema import RunConfig, Source, flatten, validate
from runner.errors import InputError
from runner.runs.metrics import Row, read_rows
from runner.system.files import atomic_path
from runner.system.locks import file_lock

FORMAT_VERSION = 1

Status = Literal["finished", "failed", "interrupted"]

# The field of a Result that holds the expert's value of each of the policy's figures.
EXPERT_FIGURES = {
    "return_mean": "expert_return",
    "expert_distance": "expert_own_distance",
    "episode_length": "expert_episode_length",
    "terminated_share": "expert_terminated_share",
    "success_rate": "expert_success_rate",
}


@dataclass(frozen=True)
class Result:
    """What result.json holds. Figures that a run did not get as far as are None."""

    status: Status
    steps: int
    seed: int
    device: str
    train_seconds: float
    return_mean: float | None = None
    return_std: float | None = None
    expert_return: float | None = None
    random_return: float | None = None
    score: float | None = None
    weights_sha256: str | None = None
    mlflow_run_id: str | None = None
    error: str | None = None
    signal: int | None = None
    format_version: int = FORMAT_VERSION
    expert_distance: float | None = None
    episode_length: float | None = None
    terminated_share: float | None = None
    success_rate: float | None = None
    expert_own_distance: float | None = None
    expert_episode_length: float | None = None
    expert_terminated_share: float | None = None
    expert_success_rate: float | None = None
    policy_step: int | None = None  # the step of training that policy.zip is from
    selection_steps: int | None = None  # environment steps that choosing it took
    cloning: bool | None = None  # whether the policy was trained on the expert's actions
    cloned_start: dict[str, float] | None = None  # the policy's figures before its first step
    uses_task_reward: bool | None = None  # whether training read the environment's reward
    expert_queries: int | None = None  # actions that an expert was asked for, as in DAgger
    start: dict[str, float] | None = None  # the figures of the policy in init_from
    selected_by: str | None = None  # what chose policy.zip: closest, return or last
    advice: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.signal is not None:
            return 128 + self.signal
        return 0 if self.status == "finished" else 1


def run_name(given: str | None, job: str | None) -> str:
    """The user's name for a run or its sweep, and what sets a job apart there."""
    return " ".join(filter(None, [given, job]))


def used_cloning(info: Mapping[str, Any], settings: Mapping[str, Any]) -> bool:
    """From run.json and the flat settings. Version 0.2.0 has only the latter to say it."""
    by_settings = settings.get("algo.name") == "bc" or settings.get("algo.bc_weight")
    return bool(info.get("cloning", by_settings))


def write_json(path: Path, values: Any) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(values, indent=2, allow_nan=False) + "\n")


def check_format(version: int, what: Path, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise InputError(
            f"{what} has format version {version}, and this gail-runner reads versions up to "
            f"{newest}. Upgrade gail-runner to open it."
        )


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().resolve()
        self.config_file = self.path / "config.yaml"
        self.states_file = self.path / "states.npz"
        self.probe_file = self.path / "probe.npz"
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
        own = self.policy_file, self.states_file, self.probe_file, self.result_file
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
        return self._read(self.config_file)

    def read_settings(self) -> dict[str, Any]:
        """The same, with the keys that have been added since."""
        return upgraded(self.read_as_stored(), self.read_source())

    def read_config(self) -> RunConfig:
        """The same, checked. This imports the run's algorithm and learner."""
        return stored_config(self.read_as_stored(), self.read_source(), self.path)

    def read_source(self) -> Source:
        return validate(Source, self.read_info().get("source", {}), f"{self.info_file}: source.")

    def write_config(self, config: RunConfig) -> None:
        with atomic_path(self.config_file) as scratch:
            scratch.write_text(yaml.safe_dump(config.model_dump(), sort_keys=False))

    def read_info(self) -> dict[str, Any]:
        """run.json: the run's name and its provenance."""
        return self._read(self.info_file) if self.info_file.exists() else {}

    def write_info(self, info: dict[str, Any]) -> None:
        write_json(self.info_file, {"format_version": FORMAT_VERSION, **info})

    def read_result(self) -> Result | None:
        """None while the run goes on, and after a kill that left it no time to write."""
        if not self.result_file.exists():
            return None
        values = self._read(self.result_file)
        if "cloning" not in values and self.holds_run():  # version 0.2.0
            values["cloning"] = used_cloning({}, flatten(self.read_as_stored()))
            values["policy_step"] = values.get("steps") if values.get("weights_sha256") else None
        try:
            return Result(**values)
        except TypeError as error:
            raise self._damaged(self.result_file, error) from None

    def write_result(self, result: Result) -> None:
        write_json(self.result_file, asdict(result))

    def read_metrics(self) -> list[Row]:
        return [row for row, _ in read_rows(self.metrics_file)]

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            text = path.read_text()
            if path.suffix == ".json":
                values = json.loads(text)
            else:
                values = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise self._damaged(path, error) from None
        if not isinstance(values, dict):
            raise self._damaged(path, "it holds no mapping")
        check_format(values.get("format_version", FORMAT_VERSION), path)
        return values

    @staticmethod
    def _damaged(path: Path, cause: object) -> InputError:
        return InputError(f"{path} cannot be read ({cause}). Restore it from a copy.")
