"""`python -m runner -m key=a,b ...` and `sweep=PRESET`."""

from collections.abc import Sequence

from runner.config.compose import CommandLine
from runner.sweeps import launchers, sweep
from runner.sweeps.planning import Planned, plan_of


def main(words: list[str]) -> int:
    planned = plan_sweep(words)
    return sweep.start(*planned) if planned else 0


def plan_sweep(words: Sequence[str]) -> Planned | None:
    """Composes every job, and writes nothing. None after `--cfg job` and its like."""
    launchers.check_installed(words)
    line = CommandLine(["--multirun", *words])
    if line.show():
        return None
    with line.explained():
        return plan_of(line)
