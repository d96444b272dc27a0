"""The only places where values cross between the host (NumPy, Python) and a torch device."""

from collections.abc import Mapping

import numpy as np
import torch


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """On the CPU the tensor may share the array's memory.

    CUDA takes its copy of ordinary memory at once, so there is no need to wait for earlier kernels.
    """
    tensor = torch.from_numpy(array if array.flags.carray else np.array(array, order="C"))
    return tensor.to(device, non_blocking=True)


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """On the CPU the array shares the tensor's memory."""
    return tensor.numpy(force=True)


def to_floats(scalars: Mapping[str, torch.Tensor]) -> dict[str, float]:
    """Read many one-element tensors with a single copy."""
    if not scalars:
        return {}
    stacked = torch.stack([scalar.detach().reshape(()) for scalar in scalars.values()])
    return dict(zip(scalars, to_numpy(stacked).tolist(), strict=True))
