"""A search's folder. It is a sweep's, with search.json beside the list of jobs.

The jobs and their folders are all the state that there is, so a search that is killed loses none.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from runner.config.schema import Count, Section, with_changes
from runner.runs.folder import read_record, write_json
from runner.runs.record import FORMAT_VERSION
from runner.sweeps.plan import Job, Plan, SweepFolder
from runner.system.files import writing

Objective = Literal["expert_distance", "score", "success_rate", "return"]


class Search(Section):
    format_version: int = FORMAT_VERSION
    trials: Count
    objective: Objective
    space: dict[str, str]  # each key's values, in Hydra's syntax for sweeps
    seed: int  # of every trial, and of the sampler
    check_seeds: Annotated[list[int], Field(min_length=2)]
    parallel: Count | None
    prune: bool
    out: str
    replaces: str | None = None  # the SHA-256 of the file there that overwrite=true gave up

    @property
    def figure(self) -> str:
        """The objective's field in result.json."""
        return "return_mean" if self.objective == "return" else self.objective


class SearchFolder(SweepFolder):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path)
        self.trials_file = self.path / "trials.csv"
        self.best_file = self.path / "best.yaml"

    def own_files(self) -> list[Path]:
        return [*super().own_files(), self.trials_file, self.best_file]

    def pruned_file(self, job: Job) -> Path:
        return self.of(job).path / "pruned"

    def write_search(self, search: Search) -> None:
        with writing(self.search_file):
            write_json(self.search_file, search.model_dump())

    def read_search(self) -> Search:
        return read_record(Search, self.search_file)


def trials_of(plan: Plan) -> list[Job]:
    return [job for job in plan.jobs if job.folder.startswith("trial-")]


def trial_job(start: Job, number: int, values: Mapping[str, Any], seed: int) -> Job:
    return _variant(start, f"trial {number}", {**values, "seed": seed})


def check_job(of: Job, role: str, seed: int) -> Job:
    """`of` once more, on another seed. The role is `start` or `winner N`."""
    return _variant(of, f"{role} seed={seed}", {"seed": seed})


def _variant(job: Job, name: str, changes: Mapping[str, Any]) -> Job:
    kept = [word for word in job.overrides if word.partition("=")[0].lstrip("+") not in changes]
    return Job(
        folder=name.replace(" ", "-").replace("=", "-"),
        name=name,
        overrides=[*kept, *(f"{key}={value}" for key, value in changes.items())],
        settings=with_changes(job.settings, changes),
        source=job.source,
    )
