"""The report's numbers as one long CSV table."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from runner.reports.comparison import Comparison
from runner.reports.records import Record

COLUMNS = (
    *("kind", "env", "setting", "versus", "metric", "value", "low", "high", "runs"),
    *("step", "train_seconds", "seed", "status", "folder", "note"),
)

Row = dict[str, Any]


def render_table(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in _rows(comparison):
        writer.writerow({column: _inert(cell) for column, cell in row.items()})
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _rows(comparison: Comparison) -> Iterator[Row]:
    for environment in (comparison.overall, *comparison.environments):
        env = environment.name
        for group in environment.groups:
            row = {"kind": "iqm", "env": env, "setting": group.label, "runs": len(group.runs)}
            if env:  # returns and times cannot be compared across environments
                row["train_seconds"] = group.median_seconds
                yield row | {"metric": "return"} | asdict(group.final_return)
            if group.final_score:
                yield row | {"metric": "score"} | asdict(group.final_score)
        for (x, y), estimate in environment.improvements.items():
            row = {"kind": "improvement", "env": env, "setting": x, "versus": y}
            yield row | {"metric": "return" if env else "score"} | asdict(estimate)
        for value in environment.expert_returns if env else ():
            yield {"kind": "expert", "env": env, "metric": "return", "value": value}

    for record in comparison.records:
        yield from _run_rows(record)

    for environment in comparison.environments:
        for group in environment.leaders:
            row = {"kind": "curve", "env": group.env, "setting": group.label, "metric": "return"}
            row["runs"] = sum(bool(run.evaluations) for run in group.runs)
            yield from (row | point for point in group.curve)


def _run_rows(record: Record) -> Iterator[Row]:
    row: Row = {"kind": "run", "setting": record.label, "metric": "return"}
    row |= {"status": record.status, "folder": record.name, "note": record.note}
    if settings := record.settings:
        row |= {"env": record.task, "seed": settings["seed"]}
    if outcome := record.outcome:
        row |= {"step": outcome.steps, "train_seconds": outcome.train_seconds}
        row["value"] = outcome.return_mean
    yield row
    if outcome and outcome.score is not None:
        yield row | {"metric": "score", "value": outcome.score}
