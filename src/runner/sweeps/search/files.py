"""What a search leaves: the winner's settings as a config, and a table of the trials."""

import hashlib
import os
import shlex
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
from runner.sweeps.search.folder import Search, SearchFolder
from runner.sweeps.search.study import Trial
from runner.system.files import Output, atomic_path, writing

_OPEN_GROUPS = ("device", "determinism", "sweep")  # that the next run may still choose


def config_path(out: object) -> Path:
    path = Path(str(out)).expanduser().absolute()
    if path.suffix != ".yaml" or path.stem == "config":
        raise InputError(
            f"out={out} would not be found as a config of its own. Name a file that ends in .yaml "
            "and is not called config.yaml."
        )
    return path


def sha256(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if os.path.isfile(path) else None  # noqa: PTH113


def config_output(folder: SearchFolder, search: Search) -> Output:
    """It replaces the file that overwrite=true was about, or this search's earlier winner."""
    known = {search.replaces, sha256(folder.best_file)}
    return Output(search.out, is_ours=lambda path: sha256(path) in known)


def train_command(config: Path) -> str:
    words = ["--config-dir", str(config.parent), "--config-name", config.stem]
    return f"python -m runner {shlex.join(words)}"


def config_text(winner: Trial, verdict: str) -> bytes:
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
    return (comment + yaml.safe_dump(values, sort_keys=False)).encode()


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
