"""What `inspect` tells about demonstrations."""

from typing import Any

import numpy as np

from runner.config.schema import DemosConfig
from runner.demos.formats.detection import find_sources
from runner.demos.interpret.compatibility import MisfitError
from runner.demos.interpret.recording import Recording
from runner.demos.interpret.warnings import about_episodes, about_fit
from runner.demos.loading import fit_all, read_sources
from runner.demos.names import Names
from runner.demos.selection import Episodes, select
from runner.envs.task import Task
from runner.errors import InputError

_MOST_COMPONENTS = 64  # an image's range is given as a whole


def summarise(
    config: DemosConfig, task: Task | None, seed: int, *, need_actions: bool = True
) -> dict[str, Any]:
    """Describe `config.path` as a JSON object, also when it is another environment's.

    Figures are for the chosen episodes, whole; ranges are for all the rows that were read.
    """
    names = Names(config.keys, task)
    sources, notes = find_sources(str(config.path), names)
    recordings = list(read_sources(sources, config, names))
    episodes = Episodes.first(config.episodes, recordings)
    problem = selected = None
    if task is not None:
        try:
            fitted, unfit = fit_all(recordings, task, need_actions)
        except MisfitError as error:
            problem = str(error)
            if "actions" in recordings[0].fields:  # the task's step limit is not the file's
                recordings = list(read_sources(sources, config, Names(config.keys, None)))
                episodes = Episodes.first(config.episodes, recordings)
        else:
            notes += [*unfit, *about_fit(fitted, episodes, task)]
            selected = len(select(fitted, episodes, config.subsample, seed, task))

    returns = episodes.finished_returns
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
        "fields": {name: _field(name, recordings) for name in recordings[0].fields},
        "unused": list(dict.fromkeys(name for each in recordings for name in each.unused)),
        "env": task.name if task else None,
        "fits": None if task is None else problem is None,
        "problem": problem,
        "warnings": [*notes, *about_episodes(recordings, episodes)],
    }


def _field(name: str, recordings: list[Recording]) -> dict[str, Any]:
    first, *others = [each.fields[name] for each in recordings if name in each.fields]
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
