"""Running a function as a Hydra app, on given arguments and with our exit statuses."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import hydra
from omegaconf import DictConfig

from runner.cli.compose import explained


def run_app(task: Callable[[DictConfig], Any], prepared: Sequence[str]) -> None:
    app = hydra.main(config_path="pkg://runner.conf", config_name="config", version_base="1.3")(
        task
    )
    # Hydra reads sys.argv, and without this variable turns every exception into status 1.
    with (
        mock.patch.object(sys, "argv", ["gail-runner", *prepared]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        explained(prepared),
    ):
        app()
