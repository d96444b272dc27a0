"""`sync run=RUN_DIR`: send MLflow what it missed."""

from pathlib import Path

from pydantic import Field, create_model

from runner.cli.arguments import parse_arguments
from runner.config import Section
from runner.tracking.catch_up import sync

# Made by a call, because the names have dots.
_FIELDS: dict = {
    "run": (str, Field(min_length=1)),
    "tracking.uri": (str | None, None),
    "tracking.experiment": (str | None, None),
}
Arguments = create_model("Arguments", __base__=Section, **_FIELDS)


def main(words: list[str]) -> int:
    values = parse_arguments("sync", Arguments, words).model_dump()
    for run in sync(Path(values["run"]), values["tracking.uri"], values["tracking.experiment"]):
        print(
            f"{run.path}: MLflow run {run.run_id} at {run.uri} is up to date "
            f"({run.status or 'still running'}, {run.points_sent} new points)."
        )
    return 0
