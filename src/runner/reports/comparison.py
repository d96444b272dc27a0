"""All that a report says: settings ranked in each environment, and across environments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from runner.reports.groups import Group, group_runs
from runner.reports.records import Record
from runner.reports.statistics import Estimate, estimate_improvement, estimate_iqm

# How many settings, from the best down, are drawn and compared in pairs.
LEADERS = 10

Strata = list[list[float]]
Improvements = dict[tuple[str, str], Estimate]


@dataclass(frozen=True)
class Environment:
    """The settings that finished in one environment, the highest return first."""

    name: str
    groups: list[Group]

    @property
    def leaders(self) -> list[Group]:
        return self.groups[:LEADERS]

    @property
    def expert_returns(self) -> list[float]:
        """Several, if the settings learn from different demonstrations."""
        return sorted({value for group in self.groups for value in group.figures("expert_return")})

    @cached_property
    def improvements(self) -> Improvements:
        return _pairs({group.label: [group.figures("return_mean")] for group in self.leaders})


@dataclass(frozen=True)
class Aggregate:
    """One setting's scores in every environment that has scores."""

    label: str
    strata: Strata

    @property
    def runs(self) -> int:
        return sum(map(len, self.strata))

    @cached_property
    def final_score(self) -> Estimate:
        return estimate_iqm(self.strata)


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

    @cached_property
    def scored_environments(self) -> list[str]:
        return list(dict.fromkeys(group.env for group in self.groups if group.final_score))

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        """The highest score first. A setting that lacks an environment cannot be ranked."""
        if len(self.scored_environments) < 2:
            return []
        scores: dict[str, Strata] = defaultdict(list)
        for group in self.groups:
            if group.final_score:
                scores[group.label].append(group.figures("score"))
        complete = [
            Aggregate(label, strata)
            for label, strata in scores.items()
            if len(strata) == len(self.scored_environments)
        ]
        return sorted(complete, key=lambda aggregate: -aggregate.final_score.value)

    @cached_property
    def improvements(self) -> Improvements:
        return _pairs({leader.label: leader.strata for leader in self.aggregates[:LEADERS]})


def compare(records: Sequence[Record]) -> Comparison:
    by_env = defaultdict(list)
    for group in sorted(group_runs(records), key=lambda group: -group.final_return.value):
        by_env[group.env].append(group)
    return Comparison(list(records), [Environment(name, by_env[name]) for name in sorted(by_env)])


def _pairs(results: Mapping[str, Strata]) -> Improvements:
    """P(X > Y) for every ordered pair of settings, using P(Y > X) = 1 − P(X > Y)."""
    pairs = {}
    for x, y in combinations(results, 2):
        pairs[x, y] = estimate = estimate_improvement(results[x], results[y])
        if estimate.low is None or estimate.high is None:
            pairs[y, x] = Estimate(1 - estimate.value)
        else:
            pairs[y, x] = Estimate(1 - estimate.value, 1 - estimate.high, 1 - estimate.low)
    return pairs
