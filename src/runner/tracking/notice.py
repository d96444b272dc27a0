"""What the user is told when the store fails."""

import shlex
from pathlib import Path

from runner.tracking.uri import redact


def trouble_notice(uri: str, cause: str, folder: Path) -> str:
    return (
        f"MLflow at {redact(uri)} is not being updated ({cause}). Training is not affected, and "
        "the folder keeps everything. To send what MLflow missed, run: "
        f"python -m runner sync {shlex.quote(f'run={folder}')}"
    )
