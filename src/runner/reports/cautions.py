"""What a reader must know before trusting a comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence

from runner.reports.comparison import Comparison, Environment
from runner.runs.summary import FIGURES

MIN_SEEDS = 5
_EXAMPLES = 4


def cautions(comparison: Comparison) -> Iterator[str]:
    groups, overall = comparison.groups, comparison.overall.groups
    if counts := Counter(record.status for record in comparison.left_out):
        kinds = ", ".join(f"{count} {status}" for status, count in counts.items())
        text = f"The figures leave out {counts.total()} of {len(comparison.records)} runs: {kinds}."
        if counts["failed"] and groups:
            text += " A setting whose bad runs fail looks better than it is."
        yield text
    if notes := [run.note.rstrip(".") for g in groups for run in g.runs if run.note]:
        yield f"Some runs count in the tables but have no curve: {_some(notes)}."

    if mixed := [g.label for g in groups if g.runs[0].task_reward_weight]:
        yield (
            "Not pure imitation, because algo.task_reward_weight mixes in the environment's own "
            f"reward: {_some(list(dict.fromkeys(mixed)))}."
        )

    if idle := [g for g in groups if g.unimproved]:
        counted = [f"{g.unimproved} of {len(g.runs)} for {g.label} on {g.env}" for g in idle]
        yield (
            "Training added nothing to the runs that saved the policy of step 0, which is the "
            f"cloned start or that of init_from: {_some(counted)}."
        )

    if picked := [g.label for g in groups if g.runs[0].saw_success]:
        yield (
            "The environment's flags of success picked the saved policies of: "
            f"{_some(list(dict.fromkeys(picked)))}."
        )

    few = [f"{g.label} on {g.env} has {len(g.runs)}" for g in groups if len(g.runs) < MIN_SEEDS]
    if few and len(comparison.records) > 1:
        if len(few) == len(groups) > 1:
            few = [f"no setting has more than {max(len(group.runs) for group in groups)}"]
        yield (
            f"Too few seeds: {_some(few)}. With fewer than {MIN_SEEDS} the intervals come out too "
            "narrow, and one seed gives none. Run more seeds before drawing a conclusion."
        )

    environments = dict.fromkeys(group.runs[0].env for group in groups)
    if len(environments) < len(comparison.environments):
        yield (
            "Runs that differ in env.kwargs, env.wrappers or eval.max_episode_steps are shown as "
            "separate tasks, because their returns cannot be compared."
        )
    for environment in comparison.environments:
        yield from _of_ranking(environment)

    figure = comparison.overall.figure
    label, included = FIGURES[figure][0], comparison.environments_with(figure)
    excluded = [name for name in environments if name not in included]
    if excluded and len(environments) > 1:
        text = f"No {label}, and so no part in a comparison across environments: {_some(excluded)}."
        needs = " A score needs demonstrations that carry rewards, from an expert who beats chance."
        yield text + needs * (figure == "score")
    ranked = {group.label for group in overall}
    if len(included) > 1 and (absent := [name for name in comparison.labels if name not in ranked]):
        article = "an" if figure == "expert_distance" else "a"
        yield (
            f"Not ranked across environments, for want of {article} {label} in each: "
            f"{_some(absent)}."
        )
    if uneven := [g.label for g in overall if len(set(map(len, g.strata(figure)))) > 1]:
        yield (
            f"The number of seeds differs between environments for {_some(uneven)}. "
            "Environments with more seeds weigh more in the IQM across environments."
        )


def _of_ranking(environment: Environment) -> Iterator[str]:
    figure, groups = environment.figure, environment.groups
    if lacking := [group.label for group in groups if figure not in group.finals]:
        yield (
            f"Listed last on {environment.name}, because some of their runs have no "
            f"{FIGURES[figure][0]}: {_some(lacking)}."
        )
    data = {(g.runs[0].data, g.runs[0].settings.get("demos.subsample")) for g in groups}
    if figure == "expert_distance" and len(data) > 1:
        yield (
            f"The settings on {environment.name} learn from different demonstrations, and each "
            "distance is to a setting's own. A smaller one need not mean a better policy."
        )


def _some(items: Sequence[str]) -> str:
    rest = len(items) - _EXAMPLES
    return "; ".join(items[:_EXAMPLES]) + (f"; and {rest} more" if rest > 0 else "")
