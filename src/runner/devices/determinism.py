"""torch's process-wide switches: set for one run, and put back after it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch

from runner.errors import InputError

WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_DETERMINISTIC_WORKSPACES = (":4096:8", ":16:8")


@dataclass(frozen=True)
class Flags:
    deterministic_algorithms: bool
    cudnn_deterministic: bool
    cudnn_benchmark: bool
    cudnn_tf32: bool
    matmul_tf32: bool

    @classmethod
    def current(cls) -> "Flags":
        return cls(
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cudnn.deterministic,
            torch.backends.cudnn.benchmark,
            torch.backends.cudnn.allow_tf32,
            torch.backends.cuda.matmul.allow_tf32,
        )

    def apply(self) -> None:
        # torch.use_deterministic_algorithms does the same, but takes a second to import a compiler.
        torch.set_deterministic_debug_mode("error" if self.deterministic_algorithms else "default")
        torch.backends.cudnn.deterministic = self.cudnn_deterministic
        torch.backends.cudnn.benchmark = self.cudnn_benchmark
        torch.backends.cudnn.allow_tf32 = self.cudnn_tf32
        torch.backends.cuda.matmul.allow_tf32 = self.matmul_tf32


MODES = {
    "strict": Flags(True, True, cudnn_benchmark=False, cudnn_tf32=False, matmul_tf32=False),
    "seeded": Flags(False, False, cudnn_benchmark=False, cudnn_tf32=True, matmul_tf32=False),
    "fast": Flags(False, False, cudnn_benchmark=True, cudnn_tf32=True, matmul_tf32=True),
}


def flags_in_force() -> dict[str, Any]:
    return asdict(Flags.current()) | {"cublas_workspace": os.environ.get(WORKSPACE)}


@contextmanager
def determinism(mode: str) -> Iterator[None]:
    """Enter this before the device is resolved: cuBLAS reads its setting when CUDA starts."""
    flags, workspace = Flags.current(), os.environ.get(WORKSPACE)
    if mode == "strict" and workspace not in (None, *_DETERMINISTIC_WORKSPACES):
        raise InputError(
            f"determinism=strict cannot hold with {WORKSPACE}={workspace}. "
            f"Unset it, or set it to {_DETERMINISTIC_WORKSPACES[0]}."
        )
    # In every mode, because a later strict run in this process could no longer set it.
    os.environ.setdefault(WORKSPACE, _DETERMINISTIC_WORKSPACES[0])
    MODES[mode].apply()
    try:
        # With backward passes on this thread, every device takes the same route through autograd.
        with torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        flags.apply()
        if workspace is None:
            os.environ.pop(WORKSPACE, None)
