"""Zarr, as a folder or a zip. Diffusion Policy and UMI save `data/*` and `meta/episode_ends`."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from runner.demos.blocks import Stored
from runner.demos.interpret.names import Names
from runner.errors import InputError, require

_METADATA = (".zarray", "zarr.json")  # of versions 2 and 3
# A file names its own codecs, and one of those that Zarr knows is pickle.
_SAFE_CODECS = re.compile(
    r"(numcodecs\.)?(blosc|zstd|zlib|gzip|bz2|lzma|lz4|bytes|transpose|sharding_indexed|crc32c?"
    r"|adler32|fletcher32|delta|shuffle|bitround|quantize|fixedscaleoffset|packbits)"
)


def recognises(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).is_file() for name in (".zgroup", *_METADATA))
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith(_METADATA) for name in archive.namelist())
    return False


def read(path: Path, names: Names) -> Iterator[Any]:
    require("zarr", "zarr", f"The Zarr store {path}")
    import zarr

    kind = zarr.storage.LocalStore if path.is_dir() else zarr.storage.ZipStore

    def values(route: str, codecs: list[str]) -> np.ndarray:
        for codec in (codec for codec in codecs if not _SAFE_CODECS.fullmatch(codec)):
            raise InputError(
                f"{path}: '{route}' needs the codec {codec}, and only those that cannot run code "
                "are used. If you trust the store, save it again with Zarr's default codec."
            )
        with kind(path, read_only=True) as store:
            return np.asarray(zarr.open_array(store, path=route, mode="r")[...])

    entries = {}
    for route, found in _arrays(path):
        code = str(found.get("dtype", found.get("data_type")))
        dtype = np.dtype(code if re.fullmatch(r".[biuf]\d|bool|(u?int|float)\d+", code) else object)
        parts = [found.get(key) for key in ("compressor", "filters", "codecs")]
        codecs = re.findall(r'"(?:id|name)": "([^"]*)"', json.dumps(parts))
        name = re.sub(r"^([^/]+/)?(data|meta)/", "", route) or "array"
        entries[name] = Stored(tuple(found["shape"]), dtype, partial(values, route, codecs))
    yield entries


def _arrays(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each one's place in the store, and its metadata. Zarr itself would need every codec."""
    if path.is_dir():
        files = [file for name in _METADATA for file in sorted(path.rglob(name))]
        texts = {file.relative_to(path).as_posix(): file.read_bytes() for file in files}
    else:
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if n.rpartition("/")[2] in _METADATA]
            texts = {name: archive.read(name) for name in names}
    for name, text in texts.items():
        if "shape" in (found := json.loads(text)):
            yield name.rpartition("/")[0], found
