"""torch's process-wide switches: set for one run, and put back after it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
import torch.utils.deterministic

# What has an `fp32_precision`. One that is "none" reads as the one above it, so those come first.
_cudnn: Any = torch.backends.cudnn
_mkldnn: Any = torch.backends.mkldnn
_MEMORY: Any = torch.utils.deterministic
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
    warn_only: bool = False  # of an operation that has no deterministic algorithm

    @classmethod
    def current(cls) -> "Flags":
        return cls(
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cudnn.deterministic,
            torch.backends.cudnn.benchmark,
            _CONV.fp32_precision == "tf32",
            _MATMUL.fp32_precision == "tf32",
            torch.is_deterministic_algorithms_warn_only_enabled(),
        )

    def apply(self) -> None:
        """TF32 is set through the older interface, which sets the newer one to match."""
        # torch.use_deterministic_algorithms does the same, but takes a second to import a compiler.
        mode = "warn" if self.warn_only else "error"
        torch.set_deterministic_debug_mode(mode if self.deterministic_algorithms else "default")
        torch.backends.cudnn.deterministic = self.cudnn_deterministic
        torch.backends.cudnn.benchmark = self.cudnn_benchmark
        torch.backends.cudnn.allow_tf32 = self.cudnn_tf32
        torch.backends.cuda.matmul.allow_tf32 = self.matmul_tf32


MODES = {
    "strict": Flags(True, True, cudnn_benchmark=False, cudnn_tf32=False, matmul_tf32=False),
    "seeded": Flags(True, True, False, cudnn_tf32=True, matmul_tf32=False, warn_only=True),
    "fast": Flags(False, False, cudnn_benchmark=True, cudnn_tf32=True, matmul_tf32=True),
}


def flags_in_force() -> dict[str, Any]:
    return asdict(Flags.current())


@contextmanager
def determinism(mode: str) -> Iterator[None]:
    # With backward passes on this thread, every device takes the same route through autograd.
    with _callers_flags_kept(), torch.autograd.set_multithreading_enabled(False):
        MODES[mode].apply()
        # Filling new tensors would take time, and the memory of a buffer that is still empty.
        _MEMORY.fill_uninitialized_memory = mode == "strict"
        yield


@contextmanager
def _callers_flags_kept() -> Iterator[None]:
    """torch has two interfaces to TF32, each with a state of its own, and refuses to read the
    older one while they disagree. Both are put back."""
    flags, fills = Flags.current(), _MEMORY.fill_uninitialized_memory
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
        _MEMORY.fill_uninitialized_memory = fills
        torch.set_float32_matmul_precision(matmul)
        for owner, precision in zip(_PRECISIONS, precisions, strict=True):
            owner.fp32_precision = precision
