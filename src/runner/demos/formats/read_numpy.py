"""NumPy's files: npz (flat, or imitation's) and npy."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from runner.demos.blocks import Stored
from runner.demos.formats.read_pickle import check_room, unpickle
from runner.demos.interpret.names import Names
from runner.errors import InputError
from runner.runs.folder import check_format


def read(path: Path, names: Names) -> Iterator[Any]:
    with path.open("rb") as file:
        if file.peek().startswith(npy.MAGIC_PREFIX):
            yield member(path, str(path), wanted=True)
        else:
            yield _archive(zipfile.ZipFile(file), path, names)


def member(path: Any, where: str, wanted: object) -> Any:
    """An npy file, on the disk or in an archive. A pickled one is opened only if it is wanted."""
    with path.open("rb") as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
        if dtype.hasobject and wanted:
            check_room(file, where)
            return unpickle(file, where)
    return Stored(shape, dtype, partial(_array, path))


def _archive(archive: zipfile.ZipFile, path: Path, names: Names) -> dict[str, Any]:
    members = archive.namelist()
    files = {name[:-4]: zipfile.Path(archive, name) for name in members if name.endswith(".npy")}
    if members and not files:
        raise InputError(f"{path} is a zip archive with no arrays. Unpack it, or save it as CSV.")
    named = any(names.field(name) == "observations" for name in files)
    entries = {n: member(files[n], f"{path}: {n}", not named or names.field(n)) for n in files}
    for name in {
        "info",
        "infos",
    } & files.keys():  # for the flags of success, if they are plain data
        with suppress(InputError):
            entries[name] = member(files[name], f"{path}: {name}", wanted=True)
    if "format_version" in entries and (stamp := entries.pop("format_version")).dtype.kind in "iu":
        check_format(stamp.read().max(), path)
    if {"obs", "acts", "terminal", "indices"} <= entries.keys():
        # imitation's `indices` holds the row of `acts` at which each episode but the first begins.
        steps = entries["acts"].shape[0]
        entries["episode_lengths"] = np.diff(entries.pop("indices").read(), prepend=0, append=steps)
    return entries


def _array(path: Any) -> np.ndarray:
    with path.open("rb") as file:
        return npy.read_array(file, allow_pickle=False)
