"""Running a function as a Hydra app, on given arguments and with our exit statuses."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import hydra
from hydra._internal.hydra import Hydra
from omegaconf import DictConfig

from runner.cli.compose import explained
from runner.errors import InputError

Sweeper = Callable[[Hydra, str, list[str]], None]  # with the config's name and the overrides


def _refuse_sweep(app: Hydra, config_name: str, overrides: list[str]) -> None:
    raise InputError("These settings describe a sweep (hydra.mode is MULTIRUN). Add -m.")


def run_app(
    task: Callable[[DictConfig], Any], prepared: Sequence[str], sweeper: Sweeper = _refuse_sweep
) -> None:
    app = hydra.main(config_path="pkg://runner.conf", config_name="config", version_base="1.3")(
        task
    )

    # Hydra's own would save a tracking URI's password in multirun.yaml, over any earlier sweep.
    def multirun(self: Hydra, config_name: str, overrides: list[str], **_: Any) -> None:
        sweeper(self, config_name, overrides)

    # Hydra reads sys.argv, and without this variable turns every exception into status 1.
    with (
        mock.patch.object(sys, "argv", ["gail-runner", *prepared]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        mock.patch.object(Hydra, "multirun", multirun),
        explained(prepared),
    ):
        app()
