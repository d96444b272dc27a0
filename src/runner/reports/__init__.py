"""Reports that compare run folders: statistics, learning curves, an HTML page and a CSV."""

from runner.reports.labels import Differences, differences
from runner.reports.write import save_curves, write_report

__all__ = ["Differences", "differences", "save_curves", "write_report"]
