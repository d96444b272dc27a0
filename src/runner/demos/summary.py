"""What `inspect` tells about demonstrations."""

from typing import Any

import numpy as np

from runner.config.schema import DemosConfig
from runner.demos.context import Context
from runner.demos.formats.detection import find_sources
from runner.demos.interpret.compatibility import MisfitError
from runner.demos.interpret.fields import Field
from runner.demos.interpret.recording import interpret
from runner.demos.interpret.warnings import about_episodes
from runner.demos.loading import fit_all, read_blocks
from runner.demos.selection import choose_episodes, chosen_episodes, select
from runner.envs.task import Task
from runner.errors import InputError

_MOST_COMPONENTS = 64  # an image's range is given as a whole


def summarise(
    config: DemosConfig, task: Task | None, seed: int, *, need_actions: bool = True
) -> dict[str, Any]:
    """Describe `config.path` as a JSON object, also when it is another environment's.

    Figures are for the chosen episodes, whole; ranges are for all the rows that were read.
    """
    context = Context(config, task)
    sources = find_sources(context)
    blocks = read_blocks(sources, context, None)
    recordings = choose_episodes((interpret(block, context) for block in blocks), context)
    fields = {
        name: _field([each.fields[name] for each in recordings if name in each.fields])
        for name in recordings[0].fields
    }
    episodes, returns = chosen_episodes(recordings)
    context.warn(*about_episodes(recordings, episodes))
    problem = selected = None
    if task is not None:
        try:
            fit_all(recordings, task, need_actions, context)
            selected = len(select(recordings, config.subsample, seed, task))
        except MisfitError as error:
            problem = str(error)
            if "actions" in fields and not context.deduced:  # the step limit is not the file's
                verdict = {"env": task.name, "fits": False, "problem": problem}
                return summarise(config, None, seed) | verdict
    return {
        "path": str(config.path),
        "formats": list(dict.fromkeys(source.format.name for source in sources)),
        "files": len(sources),
        "episodes": len(episodes.lengths),
        "transitions": int(episodes.lengths.sum()),
        "selected_transitions": selected,
        "terminated": int(episodes.terminated.sum()),
        "truncated": int((episodes.finished & ~episodes.terminated).sum()),
        "unfinished": int((~episodes.finished).sum()),
        "length_min": int(episodes.lengths.min()),
        "length_mean": float(episodes.lengths.mean()),
        "length_max": int(episodes.lengths.max()),
        **{
            f"return_{name}": None if returns is None else float(getattr(returns, name)())
            for name in ("mean", "std", "min", "max")
        },
        "fields": fields,
        "unused": list(dict.fromkeys(name for each in recordings for name in each.unused)),
        "env": task.name if task else None,
        "fits": None if task is None else problem is None,
        "problem": problem,
        "warnings": context.warnings,
        "decisions": context.decisions,
    }


def _field(parts: list[Field]) -> dict[str, Any]:
    first, *others = parts
    low, high = (np.ravel(extreme).astype(float) for extreme in first.extremes)
    for field in others:
        if field.values[0].size != low.size:
            raise InputError(
                f"{field.where}: each row of {field.name} has shape {field.values.shape[1:]}, but "
                f"{first.values.shape[1:]} in {first.where}. Keep one environment's data together."
            )
        low = np.minimum(low, np.ravel(field.extremes[0]))
        high = np.maximum(high, np.ravel(field.extremes[1]))
    few = low.size <= _MOST_COMPONENTS
    return {
        "names": first.names,
        "shape": list(first.values.shape[1:]),
        "dtype": first.values.dtype.name,
        "min": float(low.min()),
        "max": float(high.max()),
        "low": low.tolist() if few else None,
        "high": high.tolist() if few else None,
    }
