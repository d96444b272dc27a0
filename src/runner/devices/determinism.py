"""torch's process-wide switches: set for one run, and put back after it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from runner.errors import InputError

WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_DETERMINISTIC_WORKSPACES = (":4096:8", ":16:8")

# What has an `fp32_precision`. One that is "none" reads as the one above it, so those come first.
_cudnn: Any = torch.backends.cudnn
_mkldnn: Any = torch.backends.mkldnn
_MATMUL, _CONV = torch.backends.cuda.matmul, _cudnn.conv
_PRECISIONS: tuple[Any, ...] = (
    *(torch.backends, _cudnn),
    *(_MATMUL, _CONV, _cudnn.rnn, _mkldnn.matmul, _mkldnn.conv),
)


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
            _CONV.fp32_precision == "tf32",
            _MATMUL.fp32_precision == "tf32",
        )

    def apply(self) -> None:
        """TF32 is set through the older interface, which sets the newer one to match."""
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
    workspace = os.environ.get(WORKSPACE)
    if mode == "strict" and workspace not in (None, *_DETERMINISTIC_WORKSPACES):
        raise InputError(
            f"determinism=strict cannot hold with {WORKSPACE}={workspace}. "
            f"Unset it, or set it to {_DETERMINISTIC_WORKSPACES[0]}."
        )
    # In every mode, because a later strict run in this process could no longer set it.
    os.environ.setdefault(WORKSPACE, _DETERMINISTIC_WORKSPACES[0])
    try:
        # With backward passes on this thread, every device takes the same route through autograd.
        with _callers_flags_kept(), torch.autograd.set_multithreading_enabled(False):
            MODES[mode].apply()
            yield
    finally:
        if workspace is None:
            os.environ.pop(WORKSPACE, None)


@contextmanager
def _callers_flags_kept() -> Iterator[None]:
    """torch has two interfaces to TF32, each with a state of its own, and refuses to read the
    older one while they disagree. Both are put back."""
    flags, debug_mode = Flags.current(), torch.get_deterministic_debug_mode()
    precisions = []
    for owner in _PRECISIONS:
        precisions.append(owner.fp32_precision)
        owner.fp32_precision = "none"
    matmul = torch.get_float32_matmul_precision()
    try:
        flags = replace(flags, cudnn_tf32=_cudnn.allow_tf32)
    except RuntimeError:  # it disagrees with "none"
        flags = replace(flags, cudnn_tf32=True)
    try:
        yield
    finally:
        flags.apply()
        torch.set_deterministic_debug_mode(debug_mode)
        torch.set_float32_matmul_precision(matmul)
        for owner, precision in zip(_PRECISIONS, precisions, strict=True):
            owner.fp32_precision = precision
