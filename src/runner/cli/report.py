"""Show how one run went, or compare several, on one page with a CSV file beside it.

Usage: python -m runner report runs=DIR[,DIR...] [out=FILE.html] [plot=FILE.png|FILE.svg|FILE.pdf]
                               [overwrite=true]

plot= also saves the learning curves. An earlier report's files are replaced, and any others only
with overwrite=true.
"""

import os
from pathlib import Path

from runner.api.reporting import report
from runner.cli.arguments import parse_arguments
from runner.config.schema import Section
from runner.errors import InputError


class ReportArguments(Section):
    runs: str
    out: Path | None = None
    plot: Path | None = None
    overwrite: bool = False


def main(words: list[str]) -> int:
    arguments = parse_arguments("report", ReportArguments, words)
    written = report(_folders(arguments.runs), arguments.out, arguments.plot, arguments.overwrite)
    for path in filter(None, vars(written).values()):
        print(f"Wrote {path}")
    return 0


def _folders(text: str) -> list[Path]:
    """Commas part folders, unless the whole is a folder: Hydra can put commas in their names."""
    # Path.is_dir would raise for a list that is too long to be a name.
    names = [text] if os.path.isdir(Path(text).expanduser()) else text.split(",")  # noqa: PTH112
    if not all(names):
        raise InputError(f"runs={text} lacks a folder's name. Give runs=DIR or runs=DIR1,DIR2.")
    return [Path(name) for name in names]
