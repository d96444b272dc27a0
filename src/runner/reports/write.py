"""From run folders to the report's files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from runner.errors import InputError
from runner.reports.cautions import cautions
from runner.reports.comparison import Comparison, compare
from runner.reports.page import render_page
from runner.reports.plots import FORMATS, draw_curves
from runner.reports.records import read_records
from runner.reports.table import render_table
from runner.runs.folder import atomic_path, writing

log = logging.getLogger(__name__)


def write_report(roots: Sequence[Path], out: Path, plot: Path | None = None) -> list[Path]:
    """Report on the runs below `roots`. Returns the page, the CSV beside it, and any `plot`."""
    out = _destination(out, "out", ("html", "htm"))
    plot = plot and _destination(plot, "plot", FORMATS)
    table = out.with_suffix(".csv")
    comparison = compare(read_records(roots))
    warnings = list(cautions(comparison))
    title = ", ".join(Path(root).expanduser().resolve().name for root in roots)
    page = render_page(comparison, title, warnings, table.name)
    texts = {out: page, table: render_table(comparison)}
    # A folder's name need not be UTF-8.
    files = {path: text.encode("utf-8", "backslashreplace") for path, text in texts.items()}
    if plot:
        files[plot] = _plot(comparison, plot)
    for path, contents in files.items():
        _write(path, contents)
    for warning in warnings:
        log.warning("%s", warning)
    return list(files)


def save_curves(roots: Sequence[Path], plot: Path) -> Path:
    """Save only the learning curves of the runs below `roots`, as PNG, SVG or PDF."""
    plot = _destination(plot, "plot", FORMATS)
    _write(plot, _plot(compare(read_records(roots)), plot))
    return plot


def _plot(comparison: Comparison, path: Path) -> bytes:
    if not comparison.environments:
        raise InputError(
            "No run has finished, so there is no curve to plot. "
            "Without plot=, the report lists the runs and what became of them."
        )
    return draw_curves(comparison, comparison.environments, path.suffix[1:].lower())


def _destination(path: Path, key: str, kinds: Sequence[str]) -> Path:
    path = Path(path).expanduser()
    if path.suffix[1:].lower() not in kinds:
        endings = " or ".join(f".{kind}" for kind in kinds)
        raise InputError(f"{key}={path} has the wrong ending. Name a file that ends in {endings}.")
    return path


def _write(path: Path, contents: bytes) -> None:
    with writing(path), atomic_path(path) as scratch:
        scratch.write_bytes(contents)
