"""Checkpoints: one file each, atomic, versioned, checksummed, and loaded without running code."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.devices.transfer import to_device, to_numpy
from runner.errors import InputError, RunError
from runner.runs.folder import atomic_path, check_format

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # of checkpoints; the rest of a run folder has its own
KEPT = 2


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, step: int, state: dict[str, Any]) -> None:
        """`state` holds plain containers, numbers, text, arrays and tensors."""
        state = _map_leaves(state, _portable)
        content = {"format_version": FORMAT_VERSION, "sha256": _digest(state), "state": state}
        path = self._folder / f"step-{step:012d}.pt"
        try:
            self._folder.mkdir(exist_ok=True)
            with atomic_path(path) as scratch, scratch.open("wb") as file:
                torch.save(content, file)
        except (OSError, RuntimeError) as error:
            # torch raises its own error while it handles the system's, which says more.
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise RunError(
                f"Cannot write the checkpoint {path}: {cause}. Earlier checkpoints are whole. "
                "Free some space, then resume the run."
            ) from None
        for old in self._files()[:-KEPT]:
            old.unlink()

    def load_latest(self) -> dict[str, Any] | None:
        """The newest whole checkpoint, on the CPU. None if the run never wrote one."""
        files = self._files()
        for path in reversed(files):
            try:
                content = torch.load(path, map_location="cpu", weights_only=True)
                check_format(content["format_version"], path, FORMAT_VERSION)
                if _digest(content["state"]) == content["sha256"]:
                    return content["state"] | {"format_version": content["format_version"]}
                cause = "its checksum does not match"
            except InputError:
                raise
            except Exception as error:  # damage can surface as almost any exception
                cause = f"it cannot be read, {type(error).__name__}"
            log.warning(f"The checkpoint {path} is damaged ({cause}). Trying the one before it.")
        if files:
            raise InputError(
                f"Every checkpoint in {self._folder} is damaged. Restore one from a copy, "
                "or delete that folder to start the run over."
            )
        return None

    def drop_after(self, step: int) -> None:
        """Remove what a resume from `step` passed over, so that it cannot displace a whole file."""
        for path in self._files():
            if int(path.stem.removeprefix("step-")) > step:
                path.unlink()
        for scratch in self._folder.glob(".*.partial"):
            scratch.unlink()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"step-{'[0-9]' * 12}.pt"))


def _map_leaves(tree: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _map_leaves(value, function) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(_map_leaves(value, function) for value in tree)
    return function(tree)


def _portable(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        # Through NumPy, a view is saved as its own part and not with all the storage behind it.
        leaf = to_numpy(leaf)
    if isinstance(leaf, np.ndarray):
        return to_device(leaf, torch.device("cpu"))
    return leaf.item() if isinstance(leaf, np.generic) else leaf


def _digest(state: Any) -> str:
    """SHA-256 of the tensors' bytes in order, then of the rest as Python writes it."""
    digest = hashlib.sha256()

    def describe(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        array = to_numpy(leaf)
        digest.update(array.reshape(-1).data)
        return array.dtype.name, array.shape

    digest.update(repr(_map_leaves(state, describe)).encode())
    return digest.hexdigest()
