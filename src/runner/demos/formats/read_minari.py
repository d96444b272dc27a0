"""Minari datasets, read without Minari: it may build the environment that a file names."""

import io
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.dataset as ds
from PIL import Image

from runner.demos.blocks import Block, Stored, natural_order
from runner.demos.formats import read_arrow, read_hdf5
from runner.demos.interpret.names import Names
from runner.errors import InputError

_JPEG = (
    "its frames are stored as JPEG, whose artefacts the environment's frames lack, so a "
    "discriminator can tell the expert by them. Record it again with jpeg_encoding=False."
)


def recognises(path: Path) -> bool:
    metadata = _data_folder(path) / "metadata.json"
    hdf5 = metadata.with_name("main_data.hdf5").exists()
    return metadata.is_file() and (hdf5 or b'"data_format"' in metadata.read_bytes())


def read(path: Path, names: Names) -> Iterator[Block]:
    metadata = json.loads((_data_folder(path) / "metadata.json").read_bytes())
    env_id, warnings, count = json.loads(metadata.get("env_spec") or "{}").get("id"), [], 0
    if env_id and names.task and env_id != names.task.name.rpartition(":")[2]:
        warnings.append(f"it was recorded in {env_id}, not in {names.task.name}. Check env.")
    shapes = dict(_shapes("observations", json.loads(metadata.get("observation_space") or "{}")))
    shapes.update(_shapes("actions", json.loads(metadata.get("action_space") or "{}")))
    for name, entries in _episodes(_data_folder(path), metadata.get("data_format", "hdf5")):
        for field in entries.keys() & shapes.keys():
            stored, shape = entries[field], (entries[field].shape[0], *shapes[field])
            dtype = np.dtype(np.uint8) if stored.dtype == object else stored.dtype
            entries[field] = Stored(shape, dtype, partial(_decode, stored, shape, warnings))
        count += 1
        yield Block(f"{path}, {name}", entries, listed=True, warnings=warnings)
    if count == 0 or count != metadata.get("total_episodes", count):
        raise InputError(f"{path} is empty or cut off after {count} episodes. Copy it again.")


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data" / "metadata.json").is_file() else path


def _episodes(data: Path, kind: str) -> Iterator[tuple[str, dict[str, Stored]]]:
    if kind == "hdf5":
        with read_hdf5.open_file(data / "main_data.hdf5") as file:
            yield from ((n, read_hdf5.entries(file[n])) for n in sorted(file, key=natural_order))
    for folder in sorted(data.glob("[0-9]*/") if kind != "hdf5" else (), key=natural_order):
        files = sorted(map(str, folder.glob("part-*")), key=natural_order)
        table = ds.dataset(files, format="parquet" if kind == "parquet" else "arrow").to_table()
        # The other columns are padded to the length of the observations.
        whole, steps = (read_arrow.entries(rows, str(folder)) for rows in (table, table[:-1]))
        observed = {name: whole[name] for name in whole if name.startswith(("obs", "infos"))}
        yield f"episode {folder.name}", steps | observed


def _shapes(name: str, space: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    if space.get("type") == "Box":
        yield name, tuple(space["shape"])
    elif space.get("type") == "Dict":
        for key, part in space["subspaces"].items():
            yield from _shapes(f"{name}/{key}", part)


def _decode(stored: Stored, shape: tuple[int, ...], warnings: list[str]) -> np.ndarray:
    """Minari flattens a Box's rows in Arrow, and stores images as JPEG."""
    values = stored.read()
    # JPEG frames are objects, one a row, unless they all came out equally long.
    encoded = values.dtype == object or (values.dtype == np.uint8 and values.ndim == 2)
    if encoded and len(shape) > 2 and bytes(values[0][:3]) == b"\xff\xd8\xff":
        frames = [Image.open(io.BytesIO(bytes(frame)), formats=["JPEG"]) for frame in values]
        values = np.stack([np.asarray(frame) for frame in frames])
        warnings[:] = dict.fromkeys([*warnings, _JPEG])
    return values.reshape(shape)
