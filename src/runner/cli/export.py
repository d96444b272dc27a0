"""Write a run's policy as a file that needs neither this package nor SB3.

Usage: python -m runner export run=RUN_DIR out=FILE.onnx|FILE.pt2 [overwrite=true]
                               [checkpoint=true|false] [what=policy|reward]

The file takes raw observations in batches of any size, and gives the most likely actions in the
environment's units. It is compared with the run's policy before it is kept.
A run that has not finished gives its latest checkpoint. checkpoint=false gives its policy.zip.
what=reward writes the reward that the run learned, from its latest checkpoint.
"""

from pathlib import Path
from typing import Literal

from runner.api.run import export
from runner.cli.arguments import parse_arguments
from runner.config.schema import Section


class Arguments(Section):
    run: Path
    out: Path
    what: Literal["policy", "reward"] = "policy"
    overwrite: bool = False
    checkpoint: bool | None = None


def main(words: list[str]) -> int:
    print(export(**dict(parse_arguments("export", Arguments, words))))
    return 0
