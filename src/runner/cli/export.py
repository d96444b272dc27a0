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

from runner.cli.arguments import parse_arguments
from runner.config.schema import Section
from runner.system.files import Output


class Arguments(Section):
    run: Path
    out: Path
    what: Literal["policy", "reward"] = "policy"
    overwrite: bool = False
    checkpoint: bool | None = None


def main(words: list[str]) -> int:
    arguments = parse_arguments("export", Arguments, words)
    out = Output(arguments.out, arguments.overwrite)
    from runner.evaluation.saved_policy import open_policy  # only now: it imports torch

    with open_policy(arguments.run, checkpoint=arguments.checkpoint) as policy:
        exported = policy.export(out, arguments.what)
    print(
        f"Exported {policy if arguments.what == 'policy' else 'the learned reward'}, to {out.path}"
    )
    for label, tensors in (("Input", exported.inputs), ("Output", exported.outputs)):
        for name, form in tensors.items():
            print(f"{label:<8}{name}: {form}")
    print(f"On random inputs, it differs from the original by at most {exported.difference:.1g}.")
    return 0
