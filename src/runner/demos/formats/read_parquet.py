"""Parquet: one row a transition, with a column a number or a column a vector."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runner.demos.blocks import Block, Stored
from runner.demos.formats.arrow import leaf_dtype, to_array
from runner.demos.names import Names


def read(path: Path, names: Names) -> Iterator[Block]:
    with pq.ParquetFile(path) as file:
        sizes: Counter[str] = Counter()
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                sizes[chunk.path_in_schema.split(".list.")[0]] += chunk.num_values
        entries = {
            "/".join(route): Stored(
                sizes[".".join(route)], leaf_dtype(kind), partial(_column, file, route, path)
            )
            for route, kind in _leaves(file.schema_arrow, ())
        }
        yield Block(str(path), entries, table=True)


def _leaves(members: Any, route: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for member in members:
        if pa.types.is_struct(member.type):
            yield from _leaves(member.type, (*route, member.name))
        else:
            yield (*route, member.name), member.type


def _column(file: Any, route: tuple[str, ...], path: Path) -> np.ndarray:
    column = file.read([".".join(route)]).column(route[0]).combine_chunks()
    for member in route[1:]:
        column = column.field(member)
    return to_array(column, f"{path}: '{'/'.join(route)}'")
