"""Finding run folders, and reading from each what a report needs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from natsort import natsorted
from pydantic import BaseModel, Field, FiniteFloat

from runner.config.schema import flatten
from runner.errors import InputError
from runner.migrations.records import upgraded_info
from runner.reports.labels import show
from runner.runs.folder import RunFolder, checked
from runner.runs.record import Result, RunInfo
from runner.runs.summary import FIGURES

_SHORT_HASH = 8


class _Identity(BaseModel):
    algo: str = Field(alias="algo.name")
    learner: str = Field(alias="learner.name")
    env: str = Field(alias="env.id")
    seed: int


class _Evaluation(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, FiniteFloat | None]
    step: int
    train_seconds: FiniteFloat


@dataclass
class Record:
    """One folder. `status` is a result's, or `unfinished`, `damaged` or `repeat`."""

    name: str
    folder: RunFolder
    status: str = "unfinished"
    note: str = ""
    label: str = ""
    task: str = ""  # the environment, and whatever else makes its returns unlike other runs'
    data: str | None = None  # a short hash of the demonstrations that is the same for all seeds
    info: RunInfo = field(default_factory=RunInfo)
    outcome: Result | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # empty without a sound config.yaml
    overrides: list[str] = field(default_factory=list)
    evaluations: list[dict[str, Any]] = field(default_factory=list)  # rows of metrics.jsonl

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
    def saw_success(self) -> bool:
        return self.outcome is not None and self.outcome.selected_by == "success"

    @property
    def notes(self) -> str:
        return str(self.settings.get("notes") or "")

    def start(self, figure: str) -> float | None:
        """Of the clone that training began with, or of the policy in init_from."""
        figures = self.outcome and (self.outcome.cloned_start or self.outcome.start)
        return figures.get(figure) if figures else None

    @property
    def saved_its_start(self) -> bool:
        return self.outcome is not None and self.outcome.policy_step == 0

    def curve(self, figure: str) -> list[tuple[int, float, float]]:
        """For each evaluation that has `figure`: all steps that shaped the policy so far, the
        training time and the value."""
        name = f"eval/{figure}"
        rows = (row for row in self.evaluations if row.get(name) is not None)
        return [
            (row.get("shaping_steps", row["step"]), row["train_seconds"], row[name]) for row in rows
        ]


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
    except (InputError, OSError, yaml.YAMLError, UnicodeError) as error:
        record.note = str(error)
    if record.status != "finished":  # damaged metrics cost a run only its curve
        record.status = "damaged"
    return record


def _fill(record: Record, folder: RunFolder) -> None:
    """Read file after file, so that `record` keeps what came before one that is damaged."""
    record.info = info = folder.read_info()
    record.overrides, typed = info.overrides, folder.path / ".hydra" / "overrides.yaml"
    if folder.holds_run():
        settings = flatten(folder.read_settings())
        identity = checked(_Identity, settings, folder.config_file)
        record.settings = settings | identity.model_dump(by_alias=True)
        if info.env_function:
            record.settings["env.id"] += f"#{info.env_function[:_SHORT_HASH]}"
        data = info.demos_sha256 if settings.get("demos.subsample") == 1 else info.data_sha256
        if info.demos_added:
            record.settings["demos.added_at"] = [each.step for each in info.demos_added]
        record.data = data and data[:_SHORT_HASH]
    elif not record.overrides and typed.is_file():
        record.overrides = checked(list[str], yaml.safe_load(typed.read_text()), typed)

    outcome = folder.read_result()
    if record.settings:
        record.info = upgraded_info(info, record.settings, outcome)
    if outcome is None:
        record.note = "It has no result yet: it is still running, or it was killed."
        return
    if outcome.status == "finished" and not record.settings:
        raise InputError(f"{folder.config_file} is missing. Restore it from a copy.")
    played = outcome.eval_episodes != 0
    if (
        outcome.status == "finished"
        and played
        and outcome.return_mean is outcome.episode_length is None
    ):
        raise InputError(f"{folder.result_file} has no figures. Restore it from a copy.")
    record.outcome, record.status, record.note = outcome, outcome.status, outcome.error or ""
    if outcome.status == "interrupted" and not record.note:
        record.note = "It was stopped early. resume= continues it."

    if outcome.status == "finished":
        file, names = folder.metrics_file, {f"eval/{name}" for name in FIGURES}
        latest = {row["step"]: row for row in folder.read_metrics() if not names.isdisjoint(row)}
        if played and not latest:
            raise InputError(f"{file} is missing or holds no evaluation.")
        record.evaluations = [
            checked(_Evaluation, latest[step], file).model_dump() for step in sorted(latest)
        ]
