"""Send MLflow what it missed of a run or a sweep, or copy it to another store.

Usage: python -m runner sync run=RUN_OR_SWEEP_DIR [tracking.uri=URI] [tracking.experiment=NAME]
"""

from pydantic import Field

from runner.api.services import sync
from runner.cli.arguments import parse_arguments
from runner.config.schema import Section


class Arguments(Section):
    run: str = Field(min_length=1)
    uri: str | None = Field(None, alias="tracking.uri")
    experiment: str | None = Field(None, alias="tracking.experiment")


def main(words: list[str]) -> int:
    sync(**dict(parse_arguments("sync", Arguments, words)))
    return 0
