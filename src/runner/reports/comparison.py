"""All that a report says: settings ranked in each environment, and across environments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from runner.reports.groups import Group, group_runs
from runner.reports.records import Record
from runner.reports.statistics import Estimate, estimate_improvement, iqm

# How many settings, from the best down, are drawn and compared in pairs.
LEADERS = 10


@dataclass(frozen=True)
class Environment:
    """The settings that finished in one task, or in all if `name` is empty, best first."""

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
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """P(X > Y) for every ordered pair of leaders, using P(Y > X) = 1 − P(X > Y)."""
        pairs, figure = {}, "return_mean" if self.name else "score"
        for x, y in combinations(self.leaders, 2):
            ahead = estimate_improvement(x.strata(figure), y.strata(figure))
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

    @cached_property
    def scored_environments(self) -> list[str]:
        return list(dict.fromkeys(group.runs[0].env for group in self.groups if group.final_score))

    @cached_property
    def overall(self) -> Environment:
        """The ranking by score. A setting that lacks an environment cannot be ranked."""
        scored = defaultdict(list)
        for group in self.groups:
            if group.final_score:
                scored[group.label].append(group)
        pooled = [
            Group("", label, [run for group in groups for run in group.runs])
            for label, groups in scored.items()
            if len({group.runs[0].env for group in groups}) == len(self.scored_environments) > 1
        ]
        pooled.sort(key=lambda group: -float(iqm(group.figures("score"))))
        return Environment("", pooled)


def compare(records: Sequence[Record]) -> Comparison:
    by_env = defaultdict(list)
    for group in sorted(group_runs(records), key=lambda group: -group.final_return.value):
        by_env[group.env].append(group)
    return Comparison(list(records), [Environment(name, by_env[name]) for name in sorted(by_env)])
