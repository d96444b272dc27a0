"""Imitation learning experiments: a function for each command, and the base classes of plug-ins."""

import importlib
from typing import TYPE_CHECKING, Any

from runner.errors import InputError as InputError
from runner.errors import RunError as RunError

if TYPE_CHECKING:
    from runner.algos.base import Algorithm as Algorithm
    from runner.api.inspection import inspect as inspect
    from runner.api.recording import record as record
    from runner.api.reporting import report as report
    from runner.api.run import Run as Run
    from runner.api.run import evaluate as evaluate
    from runner.api.run import export as export
    from runner.api.run import load as load
    from runner.api.run import load_reward as load_reward
    from runner.api.services import doctor as doctor
    from runner.api.services import sync as sync
    from runner.api.services import ui as ui
    from runner.api.sweeping import search as search
    from runner.api.sweeping import sweep as sweep
    from runner.api.training import resume as resume
    from runner.api.training import train as train
    from runner.config.schema import AlgorithmSettings as AlgorithmSettings
    from runner.config.schema import Count as Count
    from runner.config.schema import CountOrZero as CountOrZero
    from runner.config.schema import LearnerSettings as LearnerSettings
    from runner.data.buffer import Buffer as Buffer
    from runner.data.transitions import Transitions as Transitions
    from runner.envs.pool import EnvPool as EnvPool
    from runner.learners.base import Learner as Learner
    from runner.learners.objective import Cloning as Cloning
    from runner.learners.objective import CloningSettings as CloningSettings
    from runner.learners.objective import Objective as Objective
    from runner.learners.update import Update as Update
    from runner.policy.named_expert import load_expert as load_expert

# They are imported on first use, because they need torch, which `--help` must not wait for.
_MODULES = {
    **dict.fromkeys(("train", "resume"), "api.training"),
    **dict.fromkeys(("Run", "load", "load_reward", "evaluate", "export"), "api.run"),
    **dict.fromkeys(("sweep", "search"), "api.sweeping"),
    **dict.fromkeys(("doctor", "sync", "ui"), "api.services"),
    "record": "api.recording",
    "inspect": "api.inspection",
    "report": "api.reporting",
    **dict.fromkeys(("AlgorithmSettings", "LearnerSettings"), "config.schema"),
    **dict.fromkeys(("Count", "CountOrZero"), "config.schema"),
    "Algorithm": "algos.base",
    "Learner": "learners.base",
    **dict.fromkeys(("Objective", "Cloning", "CloningSettings"), "learners.objective"),
    "load_expert": "policy.named_expert",
    "Buffer": "data.buffer",
    "EnvPool": "envs.pool",
    "Transitions": "data.transitions",
    "Update": "learners.update",
}
__all__ = ["InputError", "RunError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"runner.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
