"""What a report says about a single run, whether or not that has finished."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import ConfigDict, FiniteFloat, TypeAdapter, ValidationError

from runner.errors import InputError
from runner.reports.features import Feature, read_features
from runner.reports.records import Record
from runner.runs.summary import FIGURES, verdict_table

_DISCRIMINATOR = {
    "discriminator accuracy": {"": "disc/accuracy"},
    "discriminator logit": {"expert": "disc/expert_logit", "learner": "disc/learner_logit"},
}
_ROWS = TypeAdapter(list[dict[str, FiniteFloat | None]], config=ConfigDict(strict=True))

Curve = list[tuple[float, float]]  # all the steps that shaped the policy, and a value


@dataclass(frozen=True)
class Panel:
    title: str
    curves: dict[str, Curve]  # by label
    expert: float | None = None
    cloned_start: float | None = None
    start: float | None = None  # of the policy in init_from
    saved: tuple[float, float] | None = None  # the saved policy's step and value


@dataclass
class RunDetails:
    record: Record
    verdict: list[list[str]] = field(default_factory=list)  # a header, and a row a figure
    panels: list[Panel] = field(default_factory=list)
    features: list[Feature] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)


def run_details(record: Record) -> RunDetails | None:
    if not record.settings:
        return None
    details, folder = RunDetails(record), record.folder
    try:
        details.panels = _panels(record)
    except (InputError, ValidationError):
        details.troubles.append(f"There are no curves, because {folder.path} has damaged files.")
    # Before a run ends, states.npz holds no policy's states, or those of an earlier end.
    if record.outcome and record.status == "finished":
        details.verdict = verdict_table(record.outcome)
        try:
            details.features = read_features(folder.states_file)
        except InputError as error:
            details.troubles.append(str(error))
    return details


def _panels(record: Record) -> list[Panel]:
    rows = _ROWS.validate_python(record.folder.read_metrics())
    result = vars(record.outcome) if record.outcome else {}
    expert, policy_step = record.info.experts(), result.get("policy_step") or 0

    steps = [row["step"] or 0 for row in rows]
    shaping = [row.get("shaping_steps") or step for row, step in zip(rows, steps, strict=True)]
    saved_at = float(np.interp(policy_step, steps, shaping)) if rows else policy_step

    def curve(key: str) -> Curve:
        points = zip(shaping, (row.get(key) for row in rows), strict=True)
        return [(step, value) for step, value in points if value is not None]

    panels = [
        Panel(
            label,
            {"": curve(f"eval/{name}")},
            expert.get(name),
            (result.get("cloned_start") or {}).get(name),
            (result.get("start") or {}).get(name),
            None if result.get(name) is None else (saved_at, result[name]),
        )
        for name, (label, _) in FIGURES.items()
        if name != "score"  # it is the return, rescaled
    ]
    for title, keys in _DISCRIMINATOR.items():
        panels.append(Panel(title, {label: curve(key) for label, key in keys.items()}))
    return [panel for panel in panels if any(panel.curves.values())]
