"""All that a report says: settings ranked in each environment, and across environments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from runner.reports.groups import Group, group_runs
from runner.reports.records import Record
from runner.reports.statistics import Estimate, estimate_improvement
from runner.runs.record import EXPERT_FIGURES
from runner.runs.summary import FIGURES, direction

# How many settings, from the best down, are drawn and compared in pairs.
LEADERS = 10
# What ranks settings that have no score, by preference. Each also breaks the ties of those before.
_STAND_INS = ("success_rate", "expert_distance", "return_mean")


@dataclass(frozen=True)
class Environment:
    """The settings that finished in one task, or in all if `name` is empty, best first."""

    name: str
    figure: str  # that ranks them
    groups: list[Group]

    @classmethod
    def ranked(cls, name: str, figure: str, groups: Sequence[Group]) -> "Environment":
        def merit(group: Group) -> list[float]:
            values = {name: direction(name) * e.value for name, e in group.finals.items()}
            return [values.get(name, -np.inf) for name in (figure, *_STAND_INS)]

        return cls(name, figure, sorted(groups, key=merit, reverse=True))

    @property
    def leaders(self) -> list[Group]:
        return self.groups[:LEADERS]

    @property
    def figures(self) -> list[str]:
        """Those that some setting has, from the one that ranks on."""
        names = dict.fromkeys([self.figure, *FIGURES] if self.name else [self.figure])
        return [name for name in names if any(name in group.finals for group in self.groups)]

    def expert_values(self, figure: str) -> list[float]:
        """Several, if the settings learn from different demonstrations."""
        if figure not in EXPERT_FIGURES or not self.name:
            return []
        return sorted({x for group in self.groups for x in group.figures(EXPERT_FIGURES[figure])})

    @property
    def has_expert(self) -> bool:
        return any(map(self.expert_values, self.figures))

    @cached_property
    def curves(self) -> dict[str, list[dict[str, Any]]]:
        return {group.label: group.curve(self.figure) for group in self.leaders}

    @cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """P(X beats Y) for every ordered pair of leaders, using P(Y beats X) = 1 − P(X beats Y)."""
        pairs = {}
        for x, y in combinations([g for g in self.leaders if self.figure in g.finals], 2):
            strata = x.strata(self.figure), y.strata(self.figure)
            ahead = estimate_improvement(*strata[:: direction(self.figure)])
            pairs[x.label, y.label] = ahead
            ends = [None if end is None else 1 - end for end in (ahead.high, ahead.low)]
            pairs[y.label, x.label] = Estimate(1 - ahead.value, *ends)
        return pairs


@dataclass(frozen=True)
class Comparison:
    records: list[Record]
    environments: list[Environment]

    @property
    def groups(self) -> list[Group]:
        return [group for environment in self.environments for group in environment.groups]

    @property
    def labels(self) -> list[str]:
        """The settings with a finished run, in the order of their folders."""
        finished = (record for record in self.records if record.status == "finished")
        return list(dict.fromkeys(record.label for record in finished))

    @property
    def left_out(self) -> list[Record]:
        return [record for record in self.records if record.status != "finished"]

    def environments_with(self, figure: str) -> list[str]:
        return list(dict.fromkeys(g.runs[0].env for g in self.groups if figure in g.finals))

    @cached_property
    def overall(self) -> Environment:
        """The ranking across environments. A setting that lacks one of them cannot be ranked."""
        candidates = ("score", "success_rate", "expert_distance")
        figure = next((c for c in candidates if len(self.environments_with(c)) > 1), "score")
        count, by_label = len(self.environments_with(figure)), defaultdict(list)
        for group in self.groups:
            if figure in group.finals:
                by_label[group.label].append(group)
        pooled = [
            Group("", label, [run for group in groups for run in group.runs])
            for label, groups in by_label.items()
            if len({group.runs[0].env for group in groups}) == count > 1
        ]
        return Environment.ranked("", figure, pooled)


def compare(records: Sequence[Record]) -> Comparison:
    by_env = defaultdict(list)
    for group in group_runs(records):
        by_env[group.env].append(group)
    ranked = (Environment.ranked(name, _ranking_figure(gs), gs) for name, gs in by_env.items())
    return Comparison(list(records), sorted(ranked, key=lambda environment: environment.name))


def _ranking_figure(groups: Sequence[Group]) -> str:
    """Of the figures that most settings have, the first that tells runs apart."""

    def use(figure: str) -> tuple[int, bool]:
        values = {value for group in groups for value in group.figures(figure)}
        all_alike = figure == "success_rate" and len(values) == 1
        return sum(figure in group.finals for group in groups), not all_alike

    scored = any("score" in group.finals for group in groups)
    return max(("return_mean", *_STAND_INS) if scored else _STAND_INS, key=use)
