"""Runs that differ in nothing but their seed, and what they achieved together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy import stats

from runner.config.schema import DESCRIPTIVE, within
from runner.reports.labels import DEFAULT, differences, show
from runner.reports.records import Record
from runner.reports.statistics import Estimate, estimate_band, estimate_iqm
from runner.runs.summary import FIGURES

# These cannot change a result.
BOOKKEEPING = ("tracking", "checkpoint", "log", "learner.cuda_graph", *DESCRIPTIVE)
# These change what a return means.
_TASK = ("env.kwargs", "env.wrappers", "eval.max_episode_steps")
MAX_CURVE_POINTS = 100


@dataclass(frozen=True)
class Group:
    """One setting's finished runs, one a seed: in one task, or in all if `env` is empty."""

    env: str
    label: str
    runs: list[Record]

    def figures(self, name: str) -> list[float]:
        """A field of result.json, from the runs that have it."""
        values = (getattr(run.outcome, name) for run in self.runs)
        return [value for value in values if value is not None]

    def strata(self, name: str) -> list[list[float]]:
        """The same, environment by environment."""
        by_env = groupby(self.runs, key=lambda run: run.env)
        return [[getattr(run.outcome, name) for run in runs] for _, runs in by_env]

    @property
    def counts_gradient_steps(self) -> bool:
        return self.runs[0].info.step_unit == "gradient"

    def median(self, name: str) -> float | None:
        """None unless every run has it."""
        values = self.figures(name)
        return float(np.median(values)) if len(values) == len(self.runs) else None

    def start(self, figure: str) -> float | None:
        """The IQM of the policies that training began with: clones, or those in init_from."""
        values = [run.start(figure) for run in self.runs]
        return None if None in values else float(stats.trim_mean(values, 0.25))

    @property
    def unimproved(self) -> int:
        """The number of runs that saved the policy that they began with."""
        return sum(run.saved_its_start for run in self.runs)

    @property
    def cloning(self) -> bool:
        return any(run.info.cloning for run in self.runs)

    @cached_property
    def finals(self) -> dict[str, Estimate]:
        """The IQM of each figure that all the runs' saved policies have."""
        names = (name for name in FIGURES if len(self.figures(name)) == len(self.runs))
        return {name: estimate_iqm(self.strata(name)) for name in names}

    def curve(self, figure: str) -> list[dict[str, Any]]:
        """A figure over the steps that all seeds cover, interpolated between evaluations.

        A point has `step`, the median `train_seconds` to get there, and an Estimate's fields.
        """
        tables = [np.transpose(points) for run in self.runs if (points := run.curve(figure))]
        if not tables:
            return []
        first = max(table[0, 0] for table in tables)
        last = max(first, min(table[0, -1] for table in tables))
        steps = np.unique(np.concatenate([table[0] for table in tables]).clip(first, last))
        count = min(len(steps), MAX_CURVE_POINTS)
        steps = steps[np.linspace(0, len(steps) - 1, count).round().astype(int)]
        seconds = np.median([np.interp(steps, table[0], table[1]) for table in tables], axis=0)
        band = estimate_band(np.array([np.interp(steps, table[0], table[2]) for table in tables]))
        return [
            {"step": int(step), "train_seconds": float(time), **vars(estimate)}
            for step, time, estimate in zip(steps, seconds, band, strict=True)
        ]


def group_runs(records: Sequence[Record]) -> list[Group]:
    """Label `records` and group the finished ones. Of a repeated seed, the last run counts."""
    known = [record for record in records if record.settings]
    settings, overrides = [result_settings(r) for r in known], [r.overrides for r in known]
    labels = differences(settings, overrides, omit=("seed", "env.id", *BOOKKEEPING)).labels
    for record, label in zip(known, labels, strict=True):
        record.label = label
    _name_tasks(known)
    _name_data(known)
    by_seed: dict[tuple[str, str], dict[int, Record]] = defaultdict(dict)
    for record in known:
        if record.status != "finished":
            continue
        runs, seed = by_seed[record.task, record.label], record.settings["seed"]
        if earlier := runs.get(seed):
            earlier.status = "repeat"
            earlier.note = f"{record.name} has the same settings and seed, and a seed counts once."
        runs[seed] = record
    return [
        Group(env, label, [runs[seed] for seed in sorted(runs)])
        for (env, label), runs in by_seed.items()
    ]


def _name_tasks(records: Sequence[Record]) -> None:
    for peers in _alike(records, ["env.id"]):
        parts = [_part(record, _TASK) for record in peers]
        keys = dict.fromkeys(key for part in parts for key in part)
        keys_that_vary = [key for key in keys if len({part.get(key) for part in parts}) > 1]
        for record, part in zip(peers, parts, strict=True):
            words = [f"{key}={part.get(key, DEFAULT)}" for key in keys_that_vary]
            record.task = " ".join([record.env, *words])


def _name_data(records: Sequence[Record]) -> None:
    """Where the same settings stood for different demonstrations, a label gets their hash."""
    for peers in _alike([record for record in records if record.data], ["env.id", "demos"]):
        if len({record.data for record in peers}) > 1:
            for record in peers:
                record.label += f" data={record.data}"


def _alike(records: Sequence[Record], sections: Sequence[str]) -> Iterable[list[Record]]:
    alike = defaultdict(list)
    for record in records:
        alike[frozenset(_part(record, sections).items())].append(record)
    return alike.values()


def _part(record: Record, sections: Sequence[str]) -> dict[str, str]:
    items = record.settings.items()
    return {key: show(value) for key, value in items if within(key, sections) and value != {}}


def result_settings(record: Record) -> dict[str, Any]:
    """A run's settings, less the number of the GPU that it happened to be given.

    A run whose policy was picked by flags of success had help that others may not have had.
    """
    settings = record.settings | {"device": str(record.settings.get("device")).partition(":")[0]}
    return settings | ({"policy.select": "success"} if record.saw_success else {})
