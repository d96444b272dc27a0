"""`python -m runner resume=RUN_DIR [key=value ...]`, and the same for a SWEEP_DIR."""

import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from runner.cli.compose import compose, explained, prepare
from runner.console import summary
from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.signals import stop_on
from runner.sweeps.plan import SweepFolder


def main(words: list[str]) -> int:
    target = next(word for word in words if word.startswith("resume="))
    path = target.removeprefix("resume=")
    words = [word for word in words if word != target]
    if (sweep := SweepFolder(path)).holds_sweep():
        return _resume_sweep(sweep, words)
    folder = RunFolder.existing(path)
    changes = parse_changes(words)
    from runner import experiment  # only now: it imports torch

    with stop_on() as stop:
        result = experiment.resume(folder, changes, experiment.Launch(stop))
    print(summary(result, folder.path))
    return result.exit_status


def _resume_sweep(folder: SweepFolder, words: list[str]) -> int:
    from runner.sweeps import launchers, sweep

    about_launcher = [word for word in words if re.match(r"[+~]*hydra[./]launcher[.=]", word)]
    others = [word for word in words if word not in (*about_launcher, "-m", "--multirun")]
    with explained(about_launcher):
        launcher = launchers.changed(folder.read_plan().launcher, about_launcher)
    return sweep.resume(folder, parse_changes(others), launcher, launchers.launch)


def parse_changes(words: Sequence[str]) -> dict[str, Any]:
    """Overrides as dotted keys with values. The choice of a group becomes the key that shows it."""
    changes: dict[str, Any] = {}
    with explained(words):
        overrides = OverridesParser.create().parse_overrides(prepare(words))
    for override in overrides:
        key = override.key_or_group
        if override.is_sweep_override() or override.is_delete():
            raise InputError(f"A resume takes one value for {key}. Write {key}=VALUE.")
        if key == "env":
            if override.value() != "custom":
                changes["env.id"] = compose([f"env={override.value()}"]).env.id
        else:
            changes[f"{key}.name" if key in ("algo", "learner") else key] = override.value()
    return changes
