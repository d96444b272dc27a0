"""Finding run folders, and reading from each what a report needs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from natsort import natsorted
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from runner.config.schema import flatten
from runner.errors import InputError
from runner.reports.labels import show
from runner.runs.folder import FORMAT_VERSION, RunFolder, Status, check_format, used_cloning


class _Part(BaseModel):
    """What the report uses of the file in `title`, so that other versions' runs stay readable."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Identity(_Part, title="config.yaml"):
    algo: str = Field(alias="algo.name")
    learner: str = Field(alias="learner.name")
    env: str = Field(alias="env.id")
    seed: int


class _Figures(_Part):
    return_mean: float | None = None
    score: float | None = None
    expert_distance: float | None = None
    episode_length: float | None = None
    terminated_share: float | None = None
    success_rate: float | None = None


class Outcome(_Figures, title="result.json"):
    """The figures are those of the saved policy."""

    status: Status
    steps: int | None = None
    train_seconds: float | None = None
    random_return: float | None = None
    expert_return: float | None = None
    expert_own_distance: float | None = None
    expert_episode_length: float | None = None
    expert_terminated_share: float | None = None
    expert_success_rate: float | None = None
    policy_step: int | None = None
    cloned_start: dict[str, float] | None = None
    start: dict[str, float] | None = None
    advice: list[str] = []
    error: str | None = None
    format_version: int = FORMAT_VERSION


class Evaluation(_Figures, title="metrics.jsonl"):
    """The figures are those of the policy as it was at `step`."""

    model_config = ConfigDict(alias_generator=lambda name: f"eval/{name}")

    step: int = Field(alias="step")
    train_seconds: float = Field(alias="train_seconds")


class _Info(_Part, title="run.json"):
    name: str = ""
    overrides: list[str] = []
    step_unit: str | None = None
    demos_sha256: str | None = None
    data_sha256: str | None = None
    env_function: str | None = None


_SHORT_HASH = 8
_EVALUATED = {f"eval/{name}" for name in _Figures.model_fields}
_WORDS = TypeAdapter(list[str], config=ConfigDict(title=".hydra/overrides.yaml"))


@dataclass
class Record:
    """One folder. `status` is a result's, or `unfinished`, `damaged` or `repeat`."""

    name: str
    folder: RunFolder
    status: str = "unfinished"
    note: str = ""
    label: str = ""
    run_name: str = ""
    task: str = ""  # the environment, and whatever else makes its returns unlike other runs'
    data: str | None = None  # a short hash of the demonstrations that is the same for all seeds
    step_unit: str = "environment"  # or "gradient"
    cloning: bool | None = None  # whether the policy was trained on the expert's actions
    outcome: Outcome | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # empty without a sound config.yaml
    overrides: list[str] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)

    @property
    def env(self) -> str:
        return show(self.settings["env.id"])

    @property
    def tags(self) -> str:
        tags = {key: value for key, value in self.settings.items() if key.startswith("tags.")}
        return ", ".join(f"{key.removeprefix('tags.')}={value}" for key, value in tags.items())

    @property
    def task_reward_weight(self) -> float | None:
        return self.settings.get("algo.task_reward_weight")

    @property
    def notes(self) -> str:
        return str(self.settings.get("notes") or "")

    def curve(self, figure: str) -> list[tuple[int, float, float]]:
        """The step, the training time and the value of each evaluation that has `figure`."""
        points = ((e.step, e.train_seconds, getattr(e, figure)) for e in self.evaluations)
        return [point for point in points if point[2] is not None]


def read_records(roots: Sequence[Path]) -> list[Record]:
    """Every run at any depth below `roots`, once, in the order of their paths."""
    roots = [Path(root).expanduser().resolve() for root in roots]
    if not roots:
        raise InputError("There is no folder to report on. Name a sweep's or a run's folder.")
    found: dict[Path, Path] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name a sweep's or a run's folder.")
        paths = list(_find(root, set()))
        if not paths:
            raise InputError(
                f"There is no run folder in or below {root}. "
                "Name the folder that the sweep or the run printed when it began."
            )
        for path in paths:
            found.setdefault(path.resolve(), path)
    base = Path(os.path.commonpath(roots))
    return [
        _read(RunFolder(path), str(path.relative_to(base)) if path != base else path.name)
        for path in natsorted(found.values(), key=lambda path: path.parts)
    ]


def _find(path: Path, seen: set[Path]) -> Iterator[Path]:
    folder = RunFolder(path)
    if folder.path in seen:
        return
    seen.add(folder.path)
    try:
        # Hidden folders are passed over: Hydra keeps a config.yaml of its own in .hydra.
        children = sorted(p for p in path.iterdir() if not p.name.startswith(".") and p.is_dir())
        if folder.holds_run() or folder.result_file.is_file() or folder.log_file.is_file():
            yield path
    except OSError:
        yield path  # Reading it fails in turn, which lists it as damaged.
        return
    for child in children:
        yield from _find(child, seen)


def _read(folder: RunFolder, name: str) -> Record:
    record = Record(name, folder)
    try:
        _fill(record, folder)
        return record
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        file = folder.path / error.title
        record.note = f"{file} cannot be read ({cause}). Restore it from a copy."
    except (InputError, OSError, yaml.YAMLError, UnicodeError) as error:
        record.note = str(error)
    if record.status != "finished":  # damaged metrics cost a run only its curve
        record.status = "damaged"
    return record


def _fill(record: Record, folder: RunFolder) -> None:
    """Read file after file, so that `record` keeps what came before one that is damaged."""
    stored_info = folder.read_info()
    info = _Info.model_validate(stored_info)
    record.overrides, record.run_name = info.overrides, info.name
    hydra_overrides = folder.path / ".hydra" / "overrides.yaml"
    if folder.holds_run():
        settings = flatten(folder.read_settings())
        record.settings = settings | _Identity.model_validate(settings).model_dump(by_alias=True)
        if info.env_function:
            record.settings["env.id"] += f"#{info.env_function[:_SHORT_HASH]}"
        data = info.demos_sha256 if settings.get("demos.subsample") == 1 else info.data_sha256
        record.data = data and data[:_SHORT_HASH]
        by_name = "gradient" if settings["algo.name"] == "bc" else "environment"
        record.step_unit = info.step_unit or by_name  # version 0.2.0 did not record it
        record.cloning = used_cloning(stored_info, settings)
    elif not record.overrides and hydra_overrides.is_file():
        record.overrides = _WORDS.validate_python(yaml.safe_load(hydra_overrides.read_text()))

    if not folder.result_file.exists():
        record.note = "It has no result yet: it is still running, or it was killed."
        return
    outcome = Outcome.model_validate_json(folder.result_file.read_bytes())
    check_format(outcome.format_version, folder.result_file)
    if outcome.status == "finished" and not record.settings:
        raise InputError(f"{folder.config_file} is missing. Restore it from a copy.")
    if outcome.status == "finished" and outcome.return_mean is outcome.episode_length is None:
        raise InputError(f"{folder.result_file} has no figures. Restore it from a copy.")
    record.outcome, record.status, record.note = outcome, outcome.status, outcome.error or ""
    if outcome.status == "interrupted" and not record.note:
        record.note = "It was stopped early. resume= continues it."

    if outcome.status == "finished":
        rows = [row for row in folder.read_metrics() if not _EVALUATED.isdisjoint(row)]
        if not rows:
            raise InputError(f"{folder.metrics_file} is missing or holds no evaluation.")
        latest = {each.step: each for each in map(Evaluation.model_validate, rows)}
        record.evaluations = [latest[step] for step in sorted(latest)]
