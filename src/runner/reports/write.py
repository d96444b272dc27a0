"""From run folders to the report's files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from runner.errors import InputError
from runner.reports.cautions import cautions
from runner.reports.comparison import Comparison, compare
from runner.reports.page import is_page, render_page
from runner.reports.plots import draw_curves, format_of, is_plot
from runner.reports.records import read_records
from runner.reports.table import is_table, render_table
from runner.system.files import Output

log = logging.getLogger(__name__)


def write_report(
    roots: Sequence[Path], out: Path, plot: Path | None = None, overwrite: bool = False
) -> list[Path]:
    """Report on the runs below `roots`. Returns the page, the CSV beside it, and any `plot`."""
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"out={out} has the wrong ending. Name a file that ends in .html or .htm.")
    if plot:
        format_of(plot)
    comparison = compare(read_records(roots))
    warnings, table = list(cautions(comparison)), Path(out).with_suffix(".csv")
    folders = [Path(root).expanduser().resolve() for root in roots]
    # A sweep's jobs have numbers for names.
    names = (each.parent.name if each.name.isdigit() else each.name for each in folders)
    title = ", ".join(dict.fromkeys(names))
    texts = {
        Output(out, overwrite, is_page): render_page(comparison, title, warnings, table.name),
        Output(table, overwrite, is_table): render_table(comparison),
    }
    # A folder's name need not be UTF-8.
    files = {output: text.encode("utf-8", "backslashreplace") for output, text in texts.items()}
    if plot:
        files[Output(plot, overwrite, is_plot)] = _plot(comparison, plot)
    for output, contents in files.items():
        output.write(contents)
    for warning in warnings:
        log.warning("%s", warning)
    return [output.path for output in files]


def save_curves(roots: Sequence[Path], plot: Path, overwrite: bool = False) -> Path:
    """Save only the learning curves of the runs below `roots`, as PNG, SVG or PDF."""
    format_of(plot)
    output = Output(plot, overwrite, is_plot)
    output.write(_plot(compare(read_records(roots)), plot))
    return output.path


def _plot(comparison: Comparison, path: Path) -> bytes:
    if not comparison.environments:
        raise InputError(
            "No run has finished, so there is no curve to plot. "
            "Without plot=, the report lists the runs and what became of them."
        )
    return draw_curves(comparison, comparison.environments, format_of(path))
