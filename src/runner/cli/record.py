"""Write demonstrations from a run's policy.

Usage: python -m runner record run=RUN_DIR out=FILE.npz [episodes=20] [seed=N] [device=cpu]
                               [overwrite=true] [checkpoint=true|false]

A run that has not finished plays its latest checkpoint. checkpoint=false plays its policy.zip.
"""

from pathlib import Path

from runner.cli.arguments import parse_arguments
from runner.config.schema import Count, Section
from runner.errors import InputError
from runner.runs.folder import writing


class Arguments(Section):
    run: Path
    out: Path
    episodes: Count = 20
    device: str = "cpu"
    seed: int | None = None
    overwrite: bool = False
    checkpoint: bool | None = None


def main(words: list[str]) -> int:
    arguments = parse_arguments("record", Arguments, words)
    out = arguments.out.expanduser()
    if out.suffix != ".npz":
        raise InputError(f"out={out}: `record` writes npz files. End the name in .npz.")
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} already exists. Choose another name, or add overwrite=true.")
    from runner.training.saved_policy import open_policy  # only now: it imports torch

    run, checkpoint = arguments.run, arguments.checkpoint
    with open_policy(run, arguments.device, arguments.seed, checkpoint=checkpoint) as policy:
        with writing(out):
            pass  # a bad place is refused before any episode is played
        mean = policy.record(arguments.episodes, out)
    print(f"Played {policy}.")
    print(f"Recorded {arguments.episodes} episodes with a mean return of {mean:.1f} in {out}")
    return 0
