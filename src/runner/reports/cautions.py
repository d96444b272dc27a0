"""What a reader must know before trusting a comparison."""

from collections import Counter
from collections.abc import Sequence

from runner.reports.comparison import Comparison

MIN_SEEDS = 5
_EXAMPLES = 4


def cautions(comparison: Comparison) -> list[str]:
    return [*_missing_runs(comparison), *_few_seeds(comparison), *_uneven_cover(comparison)]


def _missing_runs(comparison: Comparison) -> list[str]:
    found = []
    if counts := Counter(record.status for record in comparison.left_out):
        kinds = ", ".join(f"{count} {status}" for status, count in counts.items())
        text = f"The figures leave out {counts.total()} of {len(comparison.records)} runs: {kinds}."
        if counts["failed"] and comparison.groups:
            text += " A setting whose bad runs fail looks better than it is."
        found.append(text)
    runs = [run for group in comparison.groups for run in group.runs]
    if notes := [run.note.rstrip(".") for run in runs if not run.evaluations]:
        found.append(f"Some runs count in the tables but have no curve: {_some(notes)}.")
    return found


def _few_seeds(comparison: Comparison) -> list[str]:
    few = [group for group in comparison.groups if len(group.runs) < MIN_SEEDS]
    if not few:
        return []
    names = [f"{group.label} on {group.env} has {len(group.runs)}" for group in few]
    if len(few) == len(comparison.groups) > 1:
        names = [f"no setting has more than {max(len(group.runs) for group in few)}"]
    return [
        f"Too few seeds: {_some(names)}. With fewer than {MIN_SEEDS} the intervals come out too "
        "narrow, and one seed gives none. Run more seeds before drawing a conclusion."
    ]


def _uneven_cover(comparison: Comparison) -> list[str]:
    if len(comparison.environments) < 2:
        return []
    found = []
    scored = comparison.scored_environments
    if unscored := [env.name for env in comparison.environments if env.name not in scored]:
        found.append(
            f"No score, and so no part in a comparison across environments: {_some(unscored)}. "
            "A score needs demonstrations that carry rewards."
        )
    ranked = {aggregate.label for aggregate in comparison.aggregates}
    if len(scored) > 1 and (absent := [name for name in comparison.labels if name not in ranked]):
        found.append(
            f"Not ranked across environments, for want of a score in each: {_some(absent)}."
        )
    if uneven := [a.label for a in comparison.aggregates if len(set(map(len, a.strata))) > 1]:
        found.append(
            f"The number of seeds differs between environments for {_some(uneven)}. "
            "Environments with more seeds weigh more in the IQM across environments."
        )
    return found


def _some(items: Sequence[str]) -> str:
    rest = len(items) - _EXAMPLES
    return "; ".join(items[:_EXAMPLES]) + (f"; and {rest} more" if rest > 0 else "")
