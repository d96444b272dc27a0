"""The types of a kernel's arguments, and numbers that keep its arithmetic in float32."""

from typing import Annotated, Any

import numpy as np
from numba import types

# A kernel's annotations are its signature. Every array is contiguous.
Vector = Annotated[np.ndarray, types.float32[::1]]
Matrix = Annotated[np.ndarray, types.float32[:, ::1]]
Matrices = Annotated[np.ndarray, types.float32[:, :, ::1]]
Indices = Annotated[np.ndarray, types.int64[::1]]
IndexMatrix = Annotated[np.ndarray, types.int64[:, ::1]]
Mask = Annotated[np.ndarray, types.boolean[:, ::1]]
Float = Annotated[Any, types.float32]


def floats(*values: float) -> list[Float]:
    """A Python float would turn a float32 loop into a float64 one."""
    return [np.float32(value) for value in values]


ZERO, HALF, ONE, TWO = floats(0, 0.5, 1, 2)
