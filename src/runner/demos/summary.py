"""What `inspect` tells about demonstrations."""

import io
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from runner.config.schema import DemosConfig
from runner.demos.blocks import in_memory, listing
from runner.demos.capacity import within_room
from runner.demos.context import Context
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.detection import find_sources
from runner.demos.interpret.compatibility import MisfitError
from runner.demos.interpret.fields import Field
from runner.demos.interpret.recording import Recording
from runner.demos.loading import ARRAYS, combine, read
from runner.demos.selection import kept_rows, over_finished
from runner.envs.task import Task


def summarise(
    config: DemosConfig, task: Task | None, seed: int, need_actions: bool = True, arrays: Any = None
) -> tuple[dict[str, Any], Recording]:
    """Describe `arrays` or `config.path` as a JSON object, also when it is another environment's.

    Figures are for the chosen episodes, whole; ranges are for all the rows that were read.
    """
    with in_memory(config.path if arrays is None else ARRAYS):
        return _summary(config, task, seed, need_actions, arrays)


def _summary(
    config: DemosConfig, task: Task | None, seed: int, need_actions: bool, arrays: Any
) -> tuple[dict[str, Any], Recording]:
    context = Context(config, task)
    if arrays is None:
        sources = find_sources(context)
        recordings = read(within_room(sources, context, None), context)
    else:
        sources, recordings = [], read(find_blocks(arrays, ARRAYS, context.names), context)
    names = recordings[0].fields
    fields = {n: _field([each.fields[n] for each in recordings if n in each.fields]) for n in names}
    try:
        recording = combine(recordings, need_actions, context)
    except MisfitError as error:
        if task is None or context.deduced:
            raise
        misfit = {"env": task.name, "fits": False, "problem": str(error)}
        summary, recording = summarise(config, None, seed, arrays=arrays)
        return summary | misfit, recording
    episodes = recording.episodes
    return {
        "path": str(config.path) if sources else None,
        "formats": list(dict.fromkeys(source.format.name for source in sources)),
        "files": len(sources),
        "episodes": len(episodes),
        "transitions": int(episodes.length.sum()),
        "selected_transitions": task and len(kept_rows(episodes.length, config.subsample, seed)),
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
    }, recording


def _field(parts: list[Field]) -> dict[str, Any]:
    values = parts[0].values
    alike = [np.reshape(p.extremes, (2, -1)) for p in parts if p.values[0].size == values[0].size]
    low, high = (extreme(alike, axis=(0, 1)).astype(float) for extreme in (np.min, np.max))
    few = low.size <= 64  # an image's range is given as a whole
    layout = {"names": parts[0].names, "shape": list(values.shape[1:]), "dtype": values.dtype.name}
    ranges = {"low": low.tolist() if few else None, "high": high.tolist() if few else None}
    return layout | {"min": low.min(), "max": high.max()} | ranges


def summary_text(summary: dict[str, Any]) -> str:
    text = io.StringIO()
    console = Console(file=text, markup=False, highlight=False, emoji=False, force_jupyter=False)
    lists = {"joined": ", ".join(summary["formats"]), "ignored": listing(summary["unused"])}
    for label, template in _facts(summary).items():
        console.print(f"{label:<13}{template.format(**summary, **lists)}", soft_wrap=True)

    table = Table("Field", "In the file", "Shape", "Type", "Min", "Max", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for name, field in summary["fields"].items():
        source = " to ".join(dict.fromkeys([field["names"][0], field["names"][-1]]))
        extremes = f"{field['min']:.4g}", f"{field['max']:.4g}"
        table.add_row(name, source, str(tuple(field["shape"])), field["dtype"], *extremes)
    console.print("", table, "", sep="\n")

    for decision in summary["decisions"]:
        console.print(decision, soft_wrap=True)
    console.print()
    for warning in summary["warnings"]:
        console.print(f"Warning: {warning}", soft_wrap=True)
    if summary["fits"] is None:
        verdict = "Not checked against an environment: add env=NAME, or env=custom env.id=ID."
    else:
        verdict = f"{'Fits' if summary['fits'] else 'Does not fit'} {summary['env']}."
    console.print(verdict, soft_wrap=True)
    return text.getvalue().rstrip()


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    """Each line's label, and a template that the summary fills in."""
    facts = {
        "Path": "{path} ({joined}, {files} files)" if summary["files"] > 1 else "{path} ({joined})",
        "Episodes": "{episodes:,}",
        "Transitions": "{transitions:,}",
        "Length": "mean {length_mean:.1f}, from {length_min} to {length_max}",
        "Return": "mean {return_mean:.2f}, standard deviation {return_std:.2f}, "
        "from {return_min:.2f} to {return_max:.2f}",
    }
    if summary["path"] is None:
        del facts["Path"]
    if summary["fits"]:  # only the step limit tells a lone done flag's termination from truncation
        endings = [how for how in ("terminated", "truncated", "unfinished") if summary[how]]
        facts["Episodes"] += f" ({', '.join(f'{summary[how]:,} {how}' for how in endings)})"
    if summary["selected_transitions"] not in (None, summary["transitions"]):
        facts["Transitions"] += " ({selected_transitions:,} after subsampling)"
    if summary["return_mean"] is None:
        rewarded = "rewards" in summary["fields"]
        facts["Return"] = "unknown" if rewarded else "unknown: there are no rewards"
    if summary["success_rate"] is not None:
        facts["Success"] = "{success_rate:.0%} of the episodes"
    return facts | {"Not used": "{ignored}"} if summary["unused"] else facts
