"""imitation's folder: Arrow streams with one row an episode, listed in state.json."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from runner.demos.blocks import Block, Stored
from runner.demos.formats.arrow import column_entries, is_list
from runner.demos.names import Names
from runner.errors import InputError


def recognises(path: Path) -> bool:
    state = path / "state.json"
    return state.is_file() and (b"_data_files" in state.read_bytes() or any(path.glob("*.arrow")))


def read(path: Path, names: Names) -> Iterator[Block]:
    number = 0
    for listed in json.loads((path / "state.json").read_bytes())["_data_files"]:
        with pa.memory_map(str(path / Path(listed["filename"]).name)) as file:
            for batch in pa.ipc.open_stream(file):
                # `infos` holds jsonpickle strings, which are never decoded.
                columns = {name: batch[name] for name in batch.schema.names if name != "infos"}
                for row in range(len(batch)):
                    where = f"{path}, episode {number}"
                    entries: dict[str, Stored] = {}
                    for name, column in columns.items():
                        cell = column[row]
                        if cell.is_valid and is_list(column.type):
                            entries |= column_entries(name, cell.values, where)
                        elif cell.is_valid:
                            entries[name] = Stored.of(np.asarray(cell.as_py()))
                    yield Block(where, entries)
                    number += 1
    if number == 0:
        raise InputError(f"{path} holds no episodes. Record at least one.")
