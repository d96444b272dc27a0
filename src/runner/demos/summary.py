"""What `inspect` tells about demonstrations."""

from typing import Any

import numpy as np

from runner.config.schema import DemosConfig
from runner.demos.blocks import in_memory
from runner.demos.capacity import within_room
from runner.demos.context import Context
from runner.demos.formats.detection import find_sources
from runner.demos.interpret.compatibility import MisfitError
from runner.demos.interpret.fields import Field
from runner.demos.loading import combine, read
from runner.demos.selection import over_finished, select
from runner.envs.task import Task


def summarise(
    config: DemosConfig, task: Task | None, seed: int, *, need_actions: bool = True
) -> dict[str, Any]:
    """Describe `config.path` as a JSON object, also when it is another environment's.

    Figures are for the chosen episodes, whole; ranges are for all the rows that were read.
    """
    with in_memory(config.path):
        return _summary(config, task, seed, need_actions)


def _summary(
    config: DemosConfig, task: Task | None, seed: int, need_actions: bool
) -> dict[str, Any]:
    context = Context(config, task)
    sources = find_sources(context)
    recordings = read(within_room(sources, context, None), context)
    names = recordings[0].fields
    fields = {n: _field([each.fields[n] for each in recordings if n in each.fields]) for n in names}
    try:
        recording = combine(recordings, need_actions, context)
    except MisfitError as error:
        if task is None or context.deduced:
            raise
        misfit = {"env": task.name, "fits": False, "problem": str(error)}
        return summarise(config, None, seed) | misfit
    episodes = recording.episodes
    return {
        "path": str(config.path),
        "formats": list(dict.fromkeys(source.format.name for source in sources)),
        "files": len(sources),
        "episodes": len(episodes),
        "transitions": int(episodes.length.sum()),
        "selected_transitions": task and len(select(recording, config.subsample, seed, task)),
        "terminated": int(episodes.terminated.sum()),
        "truncated": int((episodes.finished & ~episodes.terminated).sum()),
        "unfinished": int((~episodes.finished).sum()),
        **{f"length_{n}": getattr(episodes.length, n)().item() for n in ("min", "mean", "max")},
        **{
            f"return_{n}": over_finished(episodes, "total", n)
            for n in ("mean", "std", "min", "max")
        },
        "success_rate": over_finished(episodes, "success"),
        "fields": fields,
        "unused": recording.unused,
        "env": task and task.name,
        "fits": task and True,
        "problem": None,
        "warnings": context.warnings,
        "decisions": context.decisions,
    }


def _field(parts: list[Field]) -> dict[str, Any]:
    values = parts[0].values
    alike = [np.reshape(p.extremes, (2, -1)) for p in parts if p.values[0].size == values[0].size]
    low, high = (extreme(alike, axis=(0, 1)).astype(float) for extreme in (np.min, np.max))
    few = low.size <= 64  # an image's range is given as a whole
    layout = {"names": parts[0].names, "shape": list(values.shape[1:]), "dtype": values.dtype.name}
    ranges = {"low": low.tolist() if few else None, "high": high.tolist() if few else None}
    return layout | {"min": low.min(), "max": high.max()} | ranges
