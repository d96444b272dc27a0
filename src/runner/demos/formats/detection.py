"""The formats, and finding which one a path holds by its content."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from runner.config.paths import locate
from runner.demos.blocks import Block, listing, natural_order, reading
from runner.demos.context import Context
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.read_numpy import member
from runner.demos.formats.read_pickle import TORCH
from runner.demos.interpret.names import Names
from runner.errors import InputError


class Format(NamedTuple):
    name: str
    module: str  # in this package, imported only when a path needs it
    signature: bytes = b""  # a regular expression for a file's first bytes
    growth: int | None = None  # with no header to go by: bytes of memory for a byte of file

    @property
    def reader(self) -> Any:
        """It has `read(path, names)` and, for a folder's format, `recognises(folder)`."""
        return import_module(f"{__package__}.{self.module}")


ZARR = Format("Zarr", "read_zarr")
FOLDERS = (Format("Minari", "read_minari"), Format("imitation's Arrow folder", "read_arrow"), ZARR)
# Protocols 0 and 1 do not announce themselves, and are known by how they open a container.
_PICKLE = rb"\x80[\x02-\x05]|\([dl]p\d+\n|[}\]]q[\x00\x01]|c[\w.]+\n\w+\np\d+\n"
_JSON = rb'[\s\0\xef\xbb\xbf\xff\xfe]*((//|```)[^\n]*\s*)?[{\[][\s\0]*([-{\["\d]|true|false)'
FILES = (
    Format("torch", "read_pickle", TORCH, growth=2),
    Format("npz", "read_numpy", b"PK"),
    NPY := Format("npy", "read_numpy", rb"\x93NUMPY", growth=3),
    Format("HDF5", "read_hdf5", rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n"),
    Format("Parquet", "read_arrow", b"PAR1"),
    Format("pickle", "read_pickle", _PICKLE, growth=3),
    JSON := Format("JSON", "read_json", _JSON, growth=10),
    CSV := Format("CSV", "read_csv", growth=12),  # with no signature, it takes what is left
)
_UNREADABLE = {
    rb"\Z": "is empty (0 bytes). Copy or save it again.",
    b"version https://git-lfs": "is a Git LFS pointer. Run `git lfs pull` in its repository.",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "is compressed. Unpack it first.",
}
# In a folder, a file with such a name must be readable; another may be a README or a video.
_DATA_SUFFIXES = ".npz .npy .h5 .hdf5 .csv .tsv .parquet .arrow .pt .pth .pkl .pickle .gz"
_FIELD_SUFFIXES = ".npy .csv .tsv .txt .dat .json .pt .pth .pkl .pickle"


class Source(NamedTuple):
    path: Path
    format: Format
    fields: tuple[Path, ...] = ()  # the files of a folder that has one for each field

    def blocks(self, names: Names) -> Iterator[Block]:
        with reading(self.path):
            fields = {file.stem: _field(file, names) for file in self.fields}
            for data in [fields] if fields else self.format.reader.read(self.path, names):
                yield from find_blocks(data, str(self.path), names)


def find_sources(context: Context) -> list[Source]:
    """What `demos.path` names: a list in its own order, and a folder or a glob in natural order."""
    given, skipped = context.config.path, list[str]()
    with reading(given):
        found = [path for each in locate(given) for path in sorted(each, key=natural_order)]
        sources = list(_gather(list(dict.fromkeys(found)), context.names, skipped, named=True))
    if not sources:
        raise InputError(f"{given} holds no demonstration files, only {listing(skipped)}.")
    context.files = len(sources)
    if skipped:
        context.warn(f"passed over {listing(skipped, 5)}: not demonstrations.")
    return sources


def _gather(paths: list[Path], names: Names, skipped: list[str], named: bool) -> Iterator[Source]:
    """`named` paths are the user's choice, and the others are what a folder holds."""
    fields = _one_file_a_field(paths, names)
    for folder in dict.fromkeys(file.parent for file in fields):
        own = tuple(file for file in fields if file.parent == folder)
        growth = None if (kind := _recognise(own[0])) is NPY else kind.growth
        yield Source(folder, Format(f"{kind.name} folder", "", growth=growth), own)
    for path in (path for path in paths if path not in fields):
        if not named and (fields or not (path.is_dir() or _holds_demonstrations(path, names))):
            skipped.append(path.name)
        elif not path.is_dir():
            yield Source(path, _recognise(path))
        elif found := next((kind for kind in FOLDERS if kind.reader.recognises(path)), None):
            for file in path.rglob("[!.]*"):
                if file.suffix in _DATA_SUFFIXES.split():
                    _recognise(file)
            yield Source(path, found)
        else:
            folder = path / "data" if (path / "meta/info.json").is_file() else path  # LeRobot's
            inner = [each for each in folder.iterdir() if not each.name.startswith((".", "__MAC"))]
            yield from _gather(sorted(inner, key=natural_order), names, skipped, named=False)


def _one_file_a_field(paths: list[Path], names: Names) -> dict[Path, str | None]:
    """The files that are named for a field, as `expert_actions.dat` is, if there is a set."""
    files = [path for path in paths if path.suffix.lower() in _FIELD_SUFFIXES.split()]
    found = {f: names.field(f.stem) or names.field(names.split(f.stem)[1]) for f in files}
    plain = any(f.suffix == ".npy" and names.field(f.stem) == "observations" for f in files)
    several = len({*found.values(), None}) > 2 or (plain and len(paths) > 1)
    whole = several and "observations" in found.values()
    return {f: field for f, field in found.items() if whole and (field or f.suffix == ".npy")}


def _field(path: Path, names: Names) -> Any:
    with reading(path):
        if (kind := _recognise(path)) is NPY:
            return member(path, str(path), names.field(path.stem) or names.split(path.stem)[1])
        [data] = kind.reader.read(path, None)
    return data.entries["array"] if isinstance(data, Block) else data


def _holds_demonstrations(path: Path, names: Names) -> bool:
    if path.suffix.lower() in _DATA_SUFFIXES.split() or not path.is_file():
        return path.is_file()
    kind = _recognise(path, strict=False)
    return kind not in (JSON, CSV) or kind.reader.holds_demonstrations(path, names)


def _recognise(path: Path, strict: bool = True) -> Format:
    with path.open("rb") as file:
        head = file.read(4096)
    for start in (start for start in _UNREADABLE if strict and re.match(start, head)):
        raise InputError(f"{path} {_UNREADABLE[start]}")
    kind = next(each for each in FILES if re.match(each.signature, head, re.DOTALL))
    return ZARR if kind.name == "npz" and ZARR.reader.recognises(path) else kind
