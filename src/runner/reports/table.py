"""The report's numbers as one long CSV table."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner.reports.comparison import Comparison
from runner.reports.records import Record
from runner.runs.summary import FIGURES

COLUMNS = (
    *("kind", "env", "setting", "versus", "metric", "value", "low", "high", "runs"),
    *("step", "train_seconds", "seed", "status", "folder", "note", "cloning", "policy_step"),
    *("name", "tags", "notes", "task_reward_weight", "cloned_start", "env_steps"),
)
_FIGURES = list(dict.fromkeys(["return_mean", *FIGURES]))
_COSTS = ("train_seconds", "policy_step", "env_steps")

Row = dict[str, Any]


def render_table(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in _rows(comparison):
        writer.writerow({column: _inert(cell) for column, cell in row.items()})
    return text.getvalue()


def is_table(path: Path) -> bool:
    """Whether a report wrote this file. Earlier releases had only the first of the columns."""
    with path.open("rb") as file:
        header = file.readline(1000).rstrip().decode("latin1")
    return header.count(",") > 10 and ",".join(f'"{name}"' for name in COLUMNS).startswith(header)


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _metric(figure: str) -> str:
    return figure.removesuffix("_mean")


def _rows(comparison: Comparison) -> Iterator[Row]:
    for environment in (comparison.overall, *comparison.environments):
        env = environment.name
        figures = [figure for figure in _FIGURES if figure in environment.figures]
        for group in environment.groups:
            row = {"kind": "iqm", "env": env, "setting": group.label, "runs": len(group.runs)}
            row["cloning"] = group.cloning
            if env:  # costs cannot be compared across environments
                row |= {name: group.median(name) for name in _COSTS}
            for figure in filter(group.finals.__contains__, figures):
                own = {"metric": _metric(figure), "cloned_start": group.start(figure)}
                yield row | own | asdict(group.finals[figure])
        for (x, y), estimate in environment.improvements.items():
            row = {"kind": "improvement", "env": env, "setting": x, "versus": y}
            yield row | {"metric": _metric(environment.figure)} | asdict(estimate)
        for figure in figures:
            for value in environment.expert_values(figure):
                yield {"kind": "expert", "env": env, "metric": _metric(figure), "value": value}

    for record in comparison.records:
        yield from _run_rows(record)

    for environment in comparison.environments:
        for group in environment.leaders:
            row = {"kind": "curve", "env": group.env, "setting": group.label}
            row["metric"] = _metric(environment.figure)
            row["runs"] = sum(bool(run.curve(environment.figure)) for run in group.runs)
            yield from (row | point for point in environment.curves[group.label])


def _run_rows(record: Record) -> Iterator[Row]:
    """Every folder has a row for its return, even if that is empty."""
    row: Row = {"kind": "run", "setting": record.label, "cloning": record.info.cloning}
    row |= {"status": record.status, "folder": record.name, "note": record.note}
    row |= {"name": record.info.name, "tags": record.tags, "notes": record.notes}
    row["task_reward_weight"] = record.task_reward_weight
    if settings := record.settings:
        row |= {"env": record.task, "seed": settings["seed"]}
    if outcome := record.outcome:
        row |= {"step": outcome.steps} | {name: getattr(outcome, name) for name in _COSTS}
    for figure in _FIGURES:
        if (value := getattr(outcome, figure, None)) is not None or figure == "return_mean":
            start = record.start(figure)
            yield row | {"metric": _metric(figure), "value": value, "cloned_start": start}
