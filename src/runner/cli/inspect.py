"""Show what a demonstration file holds, and whether it fits an environment.

Usage: python -m runner inspect demos.path=PATH [env=NAME | env=custom env.id=ID] [json=true]
                                [plot=FILE.png|FILE.svg|FILE.pdf] [overwrite=true]

It takes the settings of a training command, and Hydra's flags such as --config-dir.
plot= draws the episodes: their lengths and returns, each feature and action, and sample frames.
"""

import json
from pathlib import Path

from pydantic import Field

from runner.api.inspection import inspect
from runner.cli.arguments import parse_arguments
from runner.config.compose import CommandLine
from runner.config.schema import Section
from runner.demos.summary import summary_text
from runner.errors import InputError


class Arguments(Section):
    as_json: bool = Field(False, alias="json")
    plot: Path | None = None
    overwrite: bool = False


def main(words: list[str]) -> int:
    own = [word for word in words if word.lstrip("+").startswith(("json=", "plot=", "overwrite="))]
    arguments = parse_arguments("inspect", Arguments, [word.lstrip("+") for word in own])
    words = [word for word in words if word not in own]
    if CommandLine(words).show():
        return 0
    summary = inspect(None, None, words, arguments.plot, arguments.overwrite).as_dict()
    print(json.dumps(summary, allow_nan=False) if arguments.as_json else summary_text(summary))
    if summary["problem"] is not None:
        raise InputError(summary["problem"])
    return 0
