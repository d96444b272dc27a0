"""The report as one HTML page that needs no other file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from runner.reports.comparison import LEADERS, Comparison, compare
from runner.reports.groups import BOOKKEEPING, Group, result_settings
from runner.reports.labels import show, within
from runner.reports.plots import colours, draw_curves
from runner.reports.records import Record, read_records
from runner.reports.run_details import run_details
from runner.reports.run_plot import draw_run
from runner.reports.statistics import RESAMPLES, Estimate
from runner.runs.record import Result
from runner.runs.summary import FIGURES, headline
from runner.system import notebook

_DECIMALS = dict.fromkeys(FIGURES, 3) | {
    "return_mean": None,
    "episode_length": 0,
    "terminated_share": 2,
    "success_rate": 2,
}


def is_page(path: Path) -> bool:
    """Whether a report wrote this file."""
    with path.open("rb") as file:
        return b"style-src 'unsafe-inline'\">\n<title>Report on " in file.read(1000)


def render_page(comparison: Comparison, title: str, cautions: Sequence[str], table: str) -> str:
    """`table` is the name of the CSV file beside the page."""
    return _template("page").render(
        comparison=comparison,
        title=title,
        cautions=cautions,
        table=table,
        leaders=LEADERS,
        resamples=RESAMPLES,
        colours=lambda environment: colours(comparison, environment),
        curves=lambda environment: _image(draw_curves(comparison, [environment], "svg")),
        labels={name: label for name, (label, _) in FIGURES.items()},
        decimals=_DECIMALS,
        **_of_run(comparison.records[0] if len(comparison.records) == 1 else None),
    )


def render_run(folder: Path) -> str:
    """One run's verdict and curves, for a notebook."""
    record = compare(read_records([folder])[:1]).records[0]
    about = _of_run(record)
    html = _template("verdict").render(about) if about["run"] else ""
    note = notebook.text(record.note) if record.note else ""
    return f'<div class="{notebook.NO_MATH}">{html}{note}</div>'


def _template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("runner.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "extent": _extent, "settings": _settings}
    templates.filters["headline"] = _headline
    return templates.get_template(f"{name}.html.jinja")


def _of_run(record: Record | None) -> dict[str, Any]:
    run = record and run_details(record)
    return {"run": run, "run_curves": run and run.panels and _image(draw_run(run))}


def _image(svg: bytes) -> str:
    return notebook.data_uri(svg, "image/svg+xml")


def _headline(figures: Result | dict[str, float] | None) -> str:
    return headline(vars(figures) if isinstance(figures, Result) else figures or {}) or "–"


def _number(value: float | None, decimals: int | None = None) -> str:
    """By default, with four significant digits or all those before the point."""
    if value is None:
        return "–"
    if decimals is None:
        decimals = max(0, 3 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:.3g}" if decimals > 7 else f"{value:z,.{decimals}f}"
    return text.replace("-", "−")


def _extent(estimates: Sequence[Estimate]) -> tuple[float, float]:
    """The ends of an axis on which all the intervals fit."""
    ends = [end for e in estimates for end in (e.low, e.value, e.high) if end is not None]
    low, high = min(ends, default=0), max(ends, default=0)
    margin = 0.0 if high > low else max(1.0, abs(low))
    return low - margin, high + margin


def _settings(groups: Sequence[Group]) -> dict[str, list[str]]:
    """Each key's value in each group, tuned values and all; those that differ come first."""
    flat = [result_settings(group.runs[0]) for group in groups]
    rows = {
        key: [show(settings[key]) if key in settings else "–" for settings in flat]
        for key in dict.fromkeys(key for settings in flat for key in settings)
        if not within(key, ("seed", *BOOKKEEPING))
    }
    return dict(sorted(rows.items(), key=lambda row: len(set(row[1])) == 1))
