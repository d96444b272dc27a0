"""What a search leaves: the winner's settings as a config, and a table of the trials."""

import shlex
import tempfile
import textwrap
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from runner.config.plain import escaped, from_plain
from runner.config.schema import with_changes
from runner.errors import InputError
from runner.runs.folder import atomic_path, writing
from runner.sweeps.search.folder import Search
from runner.sweeps.search.study import Trial

_OPEN_GROUPS = ("device", "determinism", "sweep")  # that the next run may still choose


def config_path(out: object, overwrite: bool) -> Path:
    path = Path(str(out)).expanduser().absolute()
    if path.suffix != ".yaml" or path.stem == "config":
        raise InputError(
            f"out={out} would not be found as a config of its own. Name a file that ends in .yaml "
            "and is not called config.yaml."
        )
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another out=, or start with overwrite=true.")
    with writing(path), tempfile.TemporaryFile(dir=path.parent):
        return path


def train_command(config: Path) -> str:
    words = ["--config-dir", str(config.parent), "--config-name", config.stem]
    return f"python -m runner {shlex.join(words)}"


def write_config(path: Path, winner: Trial, verdict: str) -> None:
    """A primary config of Hydra's that holds every setting, so that no default can move it."""
    built_in = yaml.safe_load((resources.files("runner.conf") / "config.yaml").read_text())
    logging = [entry for entry in built_in["defaults"] if "override hydra/" in str(entry)]
    own: dict[str, Any] = {"name": None, "tags": {}, "notes": None, "tracking.uri": None}
    values = {
        "defaults": ["_self_", *({group: None} for group in _OPEN_GROUPS), *logging],
        **escaped(from_plain(with_changes(winner.job.settings, own))),
        "hydra": built_in["hydra"],
    }
    lines = [f"The settings of a search's {winner.job.name}.", *textwrap.wrap(verdict, 98)]
    lines += ["", "The search chose:", *yaml.safe_dump(winner.values).splitlines()]
    comment = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    with writing(path), atomic_path(path) as scratch:
        scratch.write_text(comment + yaml.safe_dump(values, sort_keys=False))


def write_trials(path: Path, search: Search, trials: Sequence[Trial]) -> None:
    rows = [
        {
            "folder": t.job.folder,
            "status": t.status,
            "steps": t.steps,
            search.objective: t.objective,
        }
        | t.values
        for t in trials
    ]
    with writing(path), atomic_path(path) as scratch:
        pd.DataFrame(rows, dtype=object).to_csv(scratch, index=False)
