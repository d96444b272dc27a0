"""Send MLflow what it missed of a run or a sweep, or copy it to another store.

Usage: python -m runner sync run=RUN_OR_SWEEP_DIR [tracking.uri=URI] [tracking.experiment=NAME]
"""

from pathlib import Path

from pydantic import Field

from runner.cli.arguments import parse_arguments
from runner.config.schema import Section
from runner.tracking.sync import sync


class Arguments(Section):
    run: str = Field(min_length=1)
    uri: str | None = Field(None, alias="tracking.uri")
    experiment: str | None = Field(None, alias="tracking.experiment")


def main(words: list[str]) -> int:
    arguments = parse_arguments("sync", Arguments, words)
    for line in sync(Path(arguments.run), arguments.uri, arguments.experiment):
        print(line)
    return 0
