"""NumPy's files: npz (flat, or imitation's), an npy of a dict, and a folder of npy arrays."""

import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from runner.demos.blocks import Block, Hints, Stored, listing
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.read_pickle import unpickle
from runner.demos.names import Names
from runner.demos.writing import FORMAT_VERSION
from runner.errors import InputError

Opener = Callable[[], IO[bytes]]


def recognises_npz(path: Path, head: bytes) -> bool:
    return head.startswith(b"PK")


def recognises_npy(path: Path, head: bytes) -> bool:
    return head.startswith(npy.MAGIC_PREFIX)


def recognises_folder(path: Path, head: bytes) -> bool:
    names = Names(Hints({}, None))
    return any(names.field(file.stem) == "observations" for file in path.glob("*.npy"))


def read_npz(path: Path, hints: Hints) -> Iterator[Block]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        if archive.namelist() and not members:
            raise InputError(
                f"{path} is a zip archive of {listing(archive.namelist(), 3)}, with no NumPy "
                "arrays. Unpack it, or if it is a spreadsheet, save it as CSV."
            )
        openers: dict[str, Opener] = {name[:-4]: partial(archive.open, name) for name in members}
        entries = _entries(openers, str(path), hints)
        if "format_version" in entries:
            _check_version(path, entries.pop("format_version").read())
        if {"obs", "acts", "terminal", "indices"} <= entries.keys():
            entries["episode_lengths"] = _imitation_lengths(entries.pop("indices"), openers["acts"])
        yield from find_blocks(entries, str(path), hints)


def read_npy(path: Path, hints: Hints) -> Iterator[Block]:
    opener = _opener(path)
    pickled = _header(opener)[1].hasobject
    yield from find_blocks(
        _objects(opener, str(path)) if pickled else np.empty(0), str(path), hints
    )


def read_folder(path: Path, hints: Hints) -> Iterator[Block]:
    openers = {file.stem: _opener(file) for file in sorted(path.glob("[!.]*.npy"))}
    yield from find_blocks(_entries(openers, str(path), hints), str(path), hints)


def _opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def _entries(openers: dict[str, Opener], where: str, hints: Hints) -> dict[str, Any]:
    names = Names(hints)
    has_observations = any(names.field(name) == "observations" for name in openers)
    entries = {}
    for name, opener in openers.items():
        shape, dtype = _header(opener)
        # Pickled extras, such as imitation's infos, are never opened.
        if dtype.hasobject and (names.field(name) or not has_observations):
            entries[name] = _objects(opener, f"{where}: '{name}'")
        else:
            entries[name] = Stored.shaped(shape, dtype, partial(_array, opener))
    return entries


def _header(opener: Opener) -> tuple[tuple[int, ...], np.dtype]:
    with opener() as file:
        return _read_header(file)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return shape, dtype


def _array(opener: Opener) -> np.ndarray:
    with opener() as file:
        return npy.read_array(file, allow_pickle=False)


def _objects(opener: Opener, where: str) -> Any:
    with opener() as file:
        _read_header(file)
        return unpickle(file, where)


def _check_version(path: Path, version: np.ndarray) -> None:
    if version.dtype.kind in "iu" and version.max() > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version.max()}, and this gail-runner reads versions up "
            f"to {FORMAT_VERSION}. Upgrade gail-runner to open it."
        )


def _imitation_lengths(indices: Stored, actions: Opener) -> Stored:
    """`indices` holds the row of `acts` at which each episode but the first begins."""
    return Stored.of(np.diff(indices.read(), prepend=0, append=_header(actions)[0][0]))
