"""Parquet files, and Hugging Face's folders of Arrow streams, with a row a step or an episode."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runner.demos.blocks import Block, Stored, place
from runner.demos.formats.containers import is_step
from runner.demos.interpret.names import Names
from runner.errors import InputError


def recognises(path: Path) -> bool:
    state = path / "state.json"
    return state.is_file() and (b"_data_files" in state.read_bytes() or any(path.glob("*.arrow")))


def read(path: Path, names: Names) -> Iterator[Block]:
    if path.is_dir():
        listed = json.loads((path / "state.json").read_bytes())["_data_files"]
        files = [pa.memory_map(str(path / Path(each["filename"]).name)) for each in listed]
        table = pa.concat_tables(pa.ipc.open_stream(file).read_all() for file in files)
        whole, count = entries(table, str(path)), len(table)
    else:
        file, whole = pq.ParquetFile(path), {}
        count = file.metadata.num_rows
        for row in islice(file.iter_batches(1), 1):  # the first row gives the shapes
            for column in row.schema.names:
                for name, first in _leaves(column, row[column], str(path)):
                    read = partial(_parquet_column, file, column, name, first, str(path))
                    whole[name] = Stored((count, *first.shape[1:]), first.dtype, read)
    rows = {name: replace(each, shape=each.shape[1:]) for name, each in whole.items()}
    if not (count and _holds_an_episode(rows, names)):
        yield Block(str(path), whole, table=True)
        return
    batches = table.to_batches(1) if path.is_dir() else file.iter_batches(1)
    for number, row in enumerate(batch for batch in batches if len(batch)):
        where = f"{path}, episode {number}"
        yield Block(where, entries(row, where, nested=True), listed=True)


def _holds_an_episode(row: dict[str, Stored], names: Names) -> bool:
    """Whether its observations have an axis more than a step's, along which its actions run too."""
    shapes = [(names.field(name, True), each.shape) for name, each in row.items()]
    timed = [shape[:1] for field, shape in shapes if field in ("actions", "rewards")]
    if () in timed or is_step(row, names):
        return False
    steps = [sorted(shape or ()) for shape in names.row_shapes]
    return any(
        len(shape) > min(map(len, steps), default=1)
        and all(abs(shape[0] - n) < 2 for (n,) in timed)
        for field, shape in shapes
        if field == "observations" and sorted(shape) not in steps
    )


def entries(table: Any, where: str, nested: bool = False) -> dict[str, Stored]:
    """A table's columns or, if `nested`, the lists in its one row."""
    found: dict[str, Stored] = {}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if not (nested and column.null_count):
            values = column[0].values if nested and _is_list(column.type) else column
            found |= _leaves(name, values, where)
    return found


def _leaves(name: str, column: Any, where: str) -> Iterator[tuple[str, Stored]]:
    """A struct's members become `NAME/KEY`. One with a path stands for a video or an image file."""
    if pa.types.is_struct(column.type):
        members = dict(zip([each.name for each in column.type], column.flatten(), strict=True))
        for member in members if "path" not in members else ():
            yield from _leaves(f"{name}/{member}", members[member], where)
        return
    shape, first = [len(column)], pa.concat_arrays(getattr(column[:1], "chunks", [column[:1]]))
    first = getattr(first, "storage", first)
    while _is_list(first.type):
        first = first[:1].flatten()
        shape.append(len(first))
    read = partial(to_array, column, f"{where}: '{name}'")
    yield name, Stored(tuple(shape), np.dtype(_dtype(first.type)), read)


def _parquet_column(file: Any, column: str, name: str, first: Stored, where: str) -> np.ndarray:
    """Decoding takes many times the size of the values, so images are read a few at a time."""
    batches = file.iter_batches(8 if math.prod(first.shape) > 1000 else 2**30, columns=[column])
    return np.concatenate([entries(batch, where)[name].read() for batch in batches])


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _dtype(kind: Any) -> Any:
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return kind.to_pandas_dtype() if numeric else object


def to_array(column: Any, what: str, lines: Sequence[int] | None = None) -> np.ndarray:
    """Nested lists become axes, and a null becomes NaN."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.FixedShapeTensorArray):
        return np.array(column.to_numpy_ndarray())
    column, shape = getattr(column, "storage", column), [len(column)]
    while _is_list(column.type) and len(column):
        widths = column.value_lengths().fill_null(0).to_numpy()
        if odd := int((widths != widths[0]).argmax()):
            raise InputError(
                f"{what} has {widths[odd]} values at {place(lines, odd * shape[0] // len(widths))} "
                f"and {widths[0]} at {place(lines, 0)}. Give every row the same shape."
            )
        shape.append(int(widths[0]))
        column = column.flatten()
    if column.null_count and _dtype(column.type) is not object:
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
