"""What surrounds training: checking a device, and MLflow's store and interface."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from runner.system.console import log_to_stderr
from runner.system.signals import GuestStopRequest, Interrupted, Stopped, stop_on

if TYPE_CHECKING:
    from runner.diagnostics.diagnosis import Diagnosis


def doctor(
    device: str = "auto", algo: str | None = None, learner: str | None = None
) -> "Diagnosis":
    """Check that a device trains correctly. The result has the fields of `doctor json=true`."""
    from runner.diagnostics.diagnosis import diagnose

    log_to_stderr()
    with stop_on(kind=GuestStopRequest) as stop:
        try:
            return diagnose(device, algo, learner, stop)
        except Interrupted:
            raise Stopped(stop.signal) from None


def sync(
    run: str | os.PathLike[str], uri: str | None = None, experiment: str | None = None
) -> None:
    """Send MLflow what it missed of a run or a sweep, or copy that to the store at `uri`."""
    from runner.tracking.sync import sync as send

    log_to_stderr()
    for line in send(Path(run), uri, experiment):
        print(line)


def ui(port: int = 5000, uri: str | None = None) -> None:
    """Serve MLflow's web interface on 127.0.0.1, until it is interrupted."""
    from runner.tracking.ui import serve

    serve(port, uri)
