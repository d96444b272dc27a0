"""Checkpoints: one file each, atomic, versioned, checksummed, and loaded without running code."""

import hashlib
import logging
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.devices.transfer import to_device, to_numpy
from runner.errors import InputError
from runner.runs.disk import recording
from runner.runs.folder import check_format
from runner.system.files import atomic_path
from runner.system.memory import is_out_of_memory

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # of checkpoints; the rest of a run folder has its own
_NAME = re.compile(r"step-\d{12}\.pt")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, step: int, state: dict[str, Any], keep: int | None = 2) -> None:
        """`state` holds plain containers, numbers, text, arrays and tensors. None keeps all."""
        state = _map_leaves(state, _portable)
        content = {"format_version": FORMAT_VERSION, "sha256": _digest(state), "state": state}
        path = self._folder / f"step-{step:012d}.pt"
        with recording("the checkpoint", self._folder.parent):
            self._folder.mkdir(exist_ok=True)
            with atomic_path(path) as scratch, scratch.open("wb") as file:
                torch.save(content, file)
            for old in self.files()[:-keep] if keep else ():
                old.unlink()

    def load_latest(self) -> dict[str, Any] | None:
        """The newest whole checkpoint, on the CPU. None if the run never wrote one."""
        return self.latest()[1]

    def latest(self) -> tuple[int, dict[str, Any] | None]:
        """The same, after its step."""
        files = self.files()
        for path in reversed(files):
            try:
                return step_of(path), _read(path)
            except _Damaged as cause:
                log.warning(
                    f"The checkpoint {path} is damaged ({cause}). Trying the one before it."
                )
            except (OSError, MemoryError, RuntimeError) as error:
                raise _unreadable(path, error) from None
        if files:
            raise InputError(
                f"Every checkpoint in {self._folder} is damaged. Restore one from a copy, "
                "or start a new run."
            )
        return 0, None

    def drop_after(self, step: int) -> None:
        """Set aside what a resume from `step` passed over, lest it displace a whole file."""
        for path in self.files():
            if step_of(path) > step:
                path.replace(path.with_suffix(".damaged"))
        for scratch in self._folder.glob(".*.partial"):
            scratch.unlink()

    def files(self) -> list[Path]:
        """Oldest first. `glob` would take a folder that cannot be listed for an empty one."""
        try:
            return sorted(path for path in self._folder.iterdir() if _NAME.fullmatch(path.name))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise _unreadable(self._folder, error) from None


def step_of(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


class _Damaged(Exception):
    """The file's own bytes are wrong, so trying again would not help."""


def _read(path: Path) -> dict[str, Any]:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        check_format(content["format_version"], path, FORMAT_VERSION)
        whole = _digest(content["state"]) == content["sha256"]
    except InputError:
        raise
    except Exception as error:  # damage can surface as almost any exception
        from_outside = isinstance(error, OSError | RuntimeError) and _is_whole_archive(path)
        if from_outside or is_out_of_memory(error):
            raise
        raise _Damaged(f"it cannot be read, {type(error).__name__}") from None
    if not whole:
        raise _Damaged("its checksum does not match")
    return content["state"] | {"format_version": content["format_version"]}


def _is_whole_archive(path: Path) -> bool:
    """Raises OSError if its bytes cannot be had."""
    with path.open("rb") as file:
        hashlib.file_digest(file, "sha256")
        try:
            return zipfile.ZipFile(file).testzip() is None
        except MemoryError:
            raise
        except Exception:
            return False


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
    cause = "out of memory" if is_out_of_memory(error) else cause
    return InputError(
        f"{path} cannot be read just now ({cause}). Nothing was changed. "
        "Check its permissions, the disk and the free memory, and try again."
    )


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
