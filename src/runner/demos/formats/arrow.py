"""Arrow columns as NumPy arrays, for the formats that are built on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from runner.demos.blocks import Stored, place
from runner.errors import InputError


def column_entries(name: str, column: Any, where: str) -> dict[str, Stored]:
    """A column in memory, or mapped. A struct's members become `NAME/KEY`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_struct(column.type):
        entries: dict[str, Stored] = {}
        for member, values in zip(column.type, column.flatten(), strict=True):
            entries |= column_entries(f"{name}/{member.name}", values, where)
        return entries
    leaves = column
    while is_list(leaves.type):
        leaves = leaves.flatten()
    read = partial(to_array, column, f"{where}: '{name}'")
    return {name: Stored(len(leaves), leaf_dtype(leaves.type), read)}


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def leaf_dtype(kind: Any) -> np.dtype:
    while is_list(kind):
        kind = kind.value_type
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return np.dtype(kind.to_pandas_dtype() if numeric else object)


def to_array(column: Any, what: str) -> np.ndarray:
    """Nested lists become axes, and a null becomes NaN."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.FixedShapeTensorArray):
        return np.array(column.to_numpy_ndarray())
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    column, shape = flattened(column, what)
    if column.null_count and leaf_dtype(column.type).kind != "O":
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)


def flattened(column: Any, what: str, lines: Sequence[int] | None = None) -> tuple[Any, list[int]]:
    """The innermost values of nested lists, and the shape that the lists give them."""
    shape = [len(column)]
    while is_list(column.type) and len(column):
        widths = column.value_lengths().fill_null(0).to_numpy()
        if odd := int((widths != widths[0]).argmax()):
            raise InputError(
                f"{what} has {widths[odd]} values at {place(lines, odd * shape[0] // len(widths))} "
                f"and {widths[0]} at {place(lines, 0)}. Give every row the same shape."
            )
        shape.append(int(widths[0]))
        column = column.flatten()
    return column, shape
