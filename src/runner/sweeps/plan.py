"""sweep.json: the jobs of a sweep and how they are launched. It is plain data, with no secrets."""

import json
from pathlib import Path, PurePath
from typing import Any, Literal

from pydantic import Field, field_validator

from runner.config.schema import RunConfig, Section, Source, TrackingConfig
from runner.errors import InputError
from runner.migrations.settings import stored_config
from runner.runs.folder import RunFolder, read_record
from runner.runs.record import FORMAT_VERSION
from runner.runs.summary import resume_command
from runner.system.files import atomic_path, writing

LauncherName = Literal["basic", "joblib", "submitit_local", "submitit_slurm"]


def is_below(folder: str) -> bool:
    path = PurePath(folder)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


class Job(Section):
    folder: str  # below the sweep's
    name: str
    overrides: list[str]
    settings: dict[str, Any]  # not yet checked: a job with a bad value fails by itself
    source: Source = Source()

    @field_validator("folder")
    @classmethod
    def _is_below(cls, folder: str) -> str:
        if not is_below(folder):
            raise ValueError("a job's folder must lie below the sweep's")
        return folder


class Launcher(Section):
    name: LauncherName
    options: dict[str, Any]  # hydra.launcher


class Plan(Section):
    format_version: int = FORMAT_VERSION
    name: str
    launcher: Launcher
    tracking: TrackingConfig
    changes: dict[str, Any] = Field(default_factory=dict)  # made by resumes, for all jobs
    jobs: list[Job]


class SweepFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().resolve()
        self.plan_file = self.path / "sweep.json"
        self.search_file = self.path / "search.json"  # of a sweep whose jobs a search chooses
        self.report_file = self.path / "report.html"
        self.slurm_file = self.path / ".slurm-jobs"
        # Jobs go on while this file is there. Removing it works across nodes and on a full disk.
        self.go_file = self.path / ".go"
        self.locked = RunFolder(self.path).locked

    def holds_sweep(self) -> bool:
        return self.plan_file.is_file()

    def of(self, job: Job) -> RunFolder:
        return RunFolder(self.path / job.folder)

    def config_of(self, job: Job) -> RunConfig:
        return stored_config(job.settings, job.source, self.path)

    def own_files(self) -> list[Path]:
        """Those that it will write beside its plan."""
        return [self.report_file, self.report_file.with_suffix(".csv")]

    def check_unused(self, plan: Plan) -> None:
        if self.holds_sweep():
            raise InputError(
                f"{self.path} already holds a sweep, and is left as it is. Choose another "
                f"hydra.sweep.dir, or go on with that sweep: {resume_command(self.path)}"
            )
        taken = [RunFolder(self.path).config_file, *self.own_files()]
        for path in (*taken, *(self.of(job).config_file for job in plan.jobs)):
            if path.exists():
                raise InputError(f"{path} is in the sweep's way. Choose another hydra.sweep.dir.")

    def write_plan(self, plan: Plan) -> None:
        with writing(self.plan_file), atomic_path(self.plan_file) as scratch:
            scratch.write_text(json.dumps(plan.model_dump(), indent=2) + "\n")  # inf stays inf

    def read_plan(self) -> Plan:
        remedy = "Restore it from a copy, or resume each job's folder by itself."
        return read_record(Plan, self.plan_file, remedy)
