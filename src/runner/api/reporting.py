"""Comparing runs on one page."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from runner.errors import InputError
from runner.reports import write_report
from runner.system import notebook
from runner.system.console import log_to_stderr

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Report:
    """The files that were written. A notebook shows the page."""

    page: Path
    table: Path
    plot: Path | None = None

    def __fspath__(self) -> str:
        return str(self.page)

    def _repr_html_(self) -> str:
        return notebook.page(self.page.read_text(encoding="utf-8"))


def report(
    runs: Place | Iterable[Place],
    out: Place | None = None,
    plot: Place | None = None,
    overwrite: bool = False,
) -> Report:
    """Write an HTML page, and a CSV file beside it, on Runs or on all the runs below folders.

    `plot` also saves the learning curves, as .png, .svg or .pdf.
    """
    roots = [Path(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    if not roots:
        raise InputError("There is no run to report on. Give Runs, or the folders that hold them.")
    log_to_stderr()
    page = Path(out) if out else roots[0] / "report.html"
    return Report(*write_report(roots, page, Path(plot) if plot else None, overwrite))
