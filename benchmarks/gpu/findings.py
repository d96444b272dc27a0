"""The report's file, to which all its processes append, and the pytest plug-in that does so."""

import json
import os
from pathlib import Path
from typing import Any

VARIABLE = "GPU_REPORT"  # holds the file's path

Finding = dict[str, Any]


def note(part: str, name: str, **values: Any) -> None:
    """With one write, so that a run that is cut off leaves whole lines."""
    line = json.dumps({"part": part, "name": name, **values}) + "\n"
    with Path(os.environ[VARIABLE]).open("ab", buffering=0) as file:
        file.write(line.encode())


def read(path: Path) -> list[Finding]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def pytest_runtest_logreport(report: Any) -> None:
    if "PYTEST_XDIST_WORKER" not in os.environ and (report.when == "call" or not report.passed):
        error = {"error": report.longreprtext[-4000:]} if report.failed else {}
        note("tests", report.nodeid, outcome=report.outcome, **error)
