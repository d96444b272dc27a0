"""NumPy's files: npz (flat, or imitation's), an npy of a dict, and a folder of npy arrays."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from runner.demos.blocks import Block, Stored, listing
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.read_pickle import unpickle
from runner.demos.names import Names
from runner.errors import InputError
from runner.runs.folder import check_format


def recognises(folder: Path) -> bool:
    names = Names({}, None)
    return any(names.field(file.stem) == "observations" for file in folder.glob("*.npy"))


def read(path: Path, names: Names) -> Iterator[Block]:
    if path.is_dir():
        files = {file.stem: file for file in sorted(path.glob("[!.]*.npy"))}
        yield from find_blocks(_entries(files, path, names), str(path), names)
        return
    with path.open("rb") as file:
        if file.peek().startswith(npy.MAGIC_PREFIX):
            data = unpickle(file, str(path)) if _header(file)[1].hasobject else np.empty(0)
        else:
            data = _archive(zipfile.ZipFile(file), path, names)
        yield from find_blocks(data, str(path), names)


def _archive(archive: zipfile.ZipFile, path: Path, names: Names) -> dict[str, Any]:
    members = archive.namelist()
    files = {name[:-4]: zipfile.Path(archive, name) for name in members if name.endswith(".npy")}
    if members and not files:
        raise InputError(
            f"{path} is a zip archive of {listing(members, 3)}, with no NumPy arrays. Unpack it, "
            "or if it is a spreadsheet, save it as CSV."
        )
    entries = _entries(files, path, names)
    if "format_version" in entries:
        version = entries.pop("format_version").read()
        if version.dtype.kind in "iu":
            check_format(version.max(), path)
    if {"obs", "acts", "terminal", "indices"} <= entries.keys():
        # imitation's `indices` holds the row of `acts` at which each episode but the first begins.
        with archive.open("acts.npy") as file:
            steps = _header(file)[0][0]
        entries["episode_lengths"] = np.diff(entries.pop("indices").read(), prepend=0, append=steps)
    return entries


def _entries(files: Mapping[str, Any], path: Path, names: Names) -> dict[str, Any]:
    """`files` are paths, on the disk or in an archive."""
    has_observations = any(names.field(name) == "observations" for name in files)
    entries = {}
    for name, member in files.items():
        with member.open("rb") as file:
            shape, dtype = _header(file)
            # Pickled extras, such as imitation's infos, are never opened.
            if dtype.hasobject and (names.field(name) or not has_observations):
                entries[name] = unpickle(file, f"{path}: '{name}'")
            else:
                entries[name] = Stored(math.prod(shape), dtype, partial(_array, member))
    return entries


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return shape, dtype


def _array(member: Any) -> np.ndarray:
    with member.open("rb") as file:
        return npy.read_array(file, allow_pickle=False)
