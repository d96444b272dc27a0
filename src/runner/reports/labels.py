"""Short names for runs, made of the settings that tell them apart."""

import json
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.config.schema import within

DEFAULT = "default"

# The tuned values follow from these choices. Each maps to its name in a label.
_CHOICES = {"algo.name": "algo", "learner.name": "learner", "env.id": "env.id"}


@dataclass(frozen=True)
class Differences:
    keys: list[str]
    """The keys that the labels name, as on the command line: `learner`, `algo.bc_weight`."""
    labels: list[str]
    """One a run, such as `learner=sac seed=1`."""


@dataclass(frozen=True)
class _Run:
    values: dict[str, str]
    typed: set[str]

    def __getitem__(self, key: str) -> str:
        return self.values.get(key, DEFAULT)

    @property
    def method(self) -> tuple[str, str]:
        return self["algo.name"], self["learner.name"]

    def chose(self, key: str) -> bool:
        return within(key, self.typed)


def differences(
    settings: Sequence[Mapping[str, Any]],
    overrides: Sequence[Sequence[str]] | None = None,
    omit: Collection[str] = (),
) -> Differences:
    """Say which of the runs' flat settings differ, and name each run by them.

    Besides algorithm, learner and environment, a key counts if it varies among runs that share
    those three, which a tuned value does not. `overrides`, each run's command line, tells a
    cause from the values that follow from it. Keys and sections in `omit` never show.
    """
    runs = [
        _Run(
            {key: show(value) for key, value in flat.items() if value != {}},
            {word.partition("=")[0].lstrip("+~") for word in words} - {"algo", "learner", "env"},
        )
        for flat, words in zip(settings, overrides or [()] * len(settings), strict=True)
    ]
    keys = dict.fromkeys(key for run in runs for key in run.values)
    differing = [key for key in keys if not within(key, omit) and _varies(runs, key)]
    others = [key for key in differing if key not in _CHOICES]

    parts = [{name: run[key] for key, name in _CHOICES.items() if key in differing} for run in runs]
    methods = defaultdict(list)
    for index, run in enumerate(runs):
        methods[run.method].append(index)
    for indices in methods.values():
        peers = [runs[index] for index in indices]
        for key in _telling_keys(peers, others):
            for index, value in zip(indices, _values(peers, key), strict=True):
                parts[index][key] = value

    labels = [
        " ".join(f"{key}={value}" for key, value in part.items())
        or "algo={} learner={}".format(*run.method)
        for run, part in zip(runs, parts, strict=True)
    ]
    return Differences(list(dict.fromkeys(key for part in parts for key in part)), labels)


def show(value: Any) -> str:
    """A value as printable text. A string is quoted if it could be taken for something else."""
    if isinstance(value, str) and value not in ("", DEFAULT) and " " not in value:
        try:
            json.loads(value)
        except ValueError:
            if value.isprintable():
                return value
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _telling_keys(runs: Sequence[_Run], keys: Sequence[str]) -> list[str]:
    """Those of `keys` that belong in the labels of runs of one algorithm and learner."""
    typed = [key for key in keys if any(run.chose(key) for run in runs)]
    # A typed value that all these runs share still sets them off from the other methods' runs.
    telling = [
        key for key in typed if not _follows(runs, key, ["env.id"]) or not _varies(runs, key)
    ]
    for key in keys:
        # The seed explains nothing, even where every run has its own.
        causes = ["env.id", *(cause for cause in telling if cause != "seed")]
        if key not in telling and not _follows(runs, key, ["env.id"] if key == "seed" else causes):
            telling.append(key)
    return [key for key in keys if key in telling]


def _values(runs: Sequence[_Run], key: str) -> list[str]:
    """Each run's value. Values tuned to each environment are all called `default`."""
    untouched = [run for run in runs if not run.chose(key)]
    if key == "seed" or not _varies(untouched, key) or not _follows(untouched, key, ["env.id"]):
        return [run[key] for run in runs]
    tuned = {run["env.id"]: run[key] for run in untouched}
    return [DEFAULT if run[key] == tuned.get(run["env.id"]) else run[key] for run in runs]


def _varies(runs: Sequence[_Run], key: str) -> bool:
    return not _follows(runs, key, [])


def _follows(runs: Sequence[_Run], key: str, causes: Sequence[str]) -> bool:
    """Whether runs that agree on `causes` always agree on `key`."""
    seen: dict[Hashable, str] = {}
    return all(
        seen.setdefault(tuple(run[cause] for cause in causes), run[key]) == run[key] for run in runs
    )
