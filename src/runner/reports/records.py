"""Finding run folders, and reading from each what a report needs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from natsort import natsorted
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runner.config.schema import flatten
from runner.errors import InputError
from runner.runs.folder import FORMAT_VERSION, RunFolder, Status, check_format


class _Part(BaseModel):
    """Only what the report uses is checked, so that runs of other versions stay readable."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Identity(_Part):
    algo: str = Field(alias="algo.name")
    learner: str = Field(alias="learner.name")
    env: str = Field(alias="env.id")
    seed: int


class Outcome(_Part):
    status: Status
    steps: int | None = None
    train_seconds: float | None = None
    return_mean: float | None = None
    expert_return: float | None = None
    score: float | None = None
    error: str | None = None
    format_version: int = FORMAT_VERSION


class Evaluation(_Part):
    step: int
    train_seconds: float
    return_mean: float = Field(alias="eval/return_mean")


class _Info(_Part):
    overrides: list[str] = []
    step_unit: str | None = None


@dataclass
class Record:
    """One folder. `status` is a result's, or `unfinished`, `damaged` or `repeat`."""

    name: str
    status: str = "unfinished"
    note: str = ""
    label: str = ""
    step_unit: str | None = None  # version 0.2.0 did not record it
    identity: Identity | None = None
    outcome: Outcome | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)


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
    record = Record(name)
    try:
        _read_setup(folder, record)
        _read_outcome(folder, record)
    except (InputError, OSError, yaml.YAMLError, UnicodeError) as error:
        record.status, record.note = "damaged", str(error)
    if record.status == "finished":
        try:
            record.evaluations = _read_evaluations(folder)
        except (InputError, OSError) as error:
            record.note = str(error)
    return record


def _read_setup(folder: RunFolder, record: Record) -> None:
    info = _check(_Info, folder.read_info(), folder.info_file)
    record.overrides, record.step_unit = info.overrides, info.step_unit
    hydra_overrides = folder.path / ".hydra" / "overrides.yaml"
    if folder.holds_run():
        record.settings = flatten(folder.read_settings())
        record.identity = _check(Identity, record.settings, folder.config_file)
    elif not record.overrides and hydra_overrides.is_file():
        words = yaml.safe_load(hydra_overrides.read_text())
        record.overrides = _check(_Info, {"overrides": words}, hydra_overrides).overrides


def _read_outcome(folder: RunFolder, record: Record) -> None:
    if not folder.result_file.exists():
        record.note = "It has no result yet: it is still running, or it was killed."
        return
    outcome = _check(Outcome, folder.result_file.read_bytes(), folder.result_file)
    check_format(outcome.format_version, folder.result_file)
    if outcome.status == "finished" and record.identity is None:
        raise InputError(f"{folder.config_file} is missing. Restore it from a copy.")
    if outcome.status == "finished" and outcome.return_mean is None:
        raise InputError(f"{folder.result_file} has no return_mean. Restore it from a copy.")
    record.outcome, record.status, record.note = outcome, outcome.status, outcome.error or ""
    if outcome.status == "interrupted" and not record.note:
        record.note = "It was stopped early. resume= continues it."


def _read_evaluations(folder: RunFolder) -> list[Evaluation]:
    evaluations = [
        _check(Evaluation, line, folder.metrics_file)
        for line in folder.read_metrics()
        if "eval/return_mean" in line
    ]
    if not evaluations:
        raise InputError(f"{folder.metrics_file} is missing or holds no evaluation.")
    latest = {evaluation.step: evaluation for evaluation in evaluations}
    return [latest[step] for step in sorted(latest)]


Part = TypeVar("Part", bound=_Part)


def _check(schema: type[Part], values: object, file: Path) -> Part:
    try:
        if isinstance(values, bytes):
            return schema.model_validate_json(values)
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        raise InputError(f"{file} cannot be read ({cause}). Restore it from a copy.") from None
