"""Open MLflow's web interface on 127.0.0.1, for the store that runs from this folder go to.

Usage: python -m runner ui [port=5000] [tracking.uri=URI]
"""

from pydantic import Field

from runner.api.services import ui
from runner.cli.arguments import parse_arguments
from runner.config.schema import Section


class Arguments(Section):
    port: int = Field(5000, ge=1, le=65535)
    uri: str | None = Field(None, alias="tracking.uri")


def main(words: list[str]) -> int:
    ui(**dict(parse_arguments("ui", Arguments, words)))
    return 0
