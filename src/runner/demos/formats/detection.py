"""The formats, and finding which one a path holds by its content."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module, resources
from pathlib import Path
from types import ModuleType

from runner.config.paths import minari_root
from runner.demos.blocks import Block, listing, natural_order, reading
from runner.demos.names import Names
from runner.errors import InputError


@dataclass(frozen=True)
class Format:
    name: str
    module: str  # in this package, imported only when a path needs it
    signature: bytes = b""  # a regular expression for a file's first bytes
    growth: int | None = None  # with no header to go by: bytes of memory for a byte of file

    @property
    def reader(self) -> ModuleType:
        """It has `read(path, names)` and, for a folder's format, `recognises(folder)`."""
        return import_module(f"{__package__}.{self.module}")


MINARI = Format("Minari", "read_minari")
FOLDERS = (
    MINARI,
    Format("imitation's Arrow folder", "read_imitation"),
    Format("npy folder", "read_numpy"),
)
# A zip archive whose first member, named after 30 bytes of header, is data.pkl; or the old format.
_TORCH = rb"PK.{28}[^\0]*/data\.pkl(?!\.npy)|\x80.{0,21}\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
# Protocols 0 and 1 do not announce themselves, and are known by how they open a container.
_PICKLE = rb"\x80[\x02-\x05]|\([dl]p\d+\n|[}\]]q[\x00\x01]|c[\w.]+\n\w+\np\d+\n"
CSV = Format("CSV", "read_csv", growth=5)
FILES = (
    Format("torch", "read_torch", _TORCH, growth=2),
    Format("npz", "read_numpy", b"PK"),
    Format("npy", "read_numpy", rb"\x93NUMPY", growth=3),
    Format("HDF5", "read_hdf5", rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n"),
    Format("Parquet", "read_parquet", b"PAR1"),
    Format("pickle", "read_pickle", _PICKLE, growth=3),
    CSV,  # with no signature, it takes what is left
)
# In a folder, a file with such a name must be readable; another may be a README or a video.
_DATA_SUFFIXES = ".npz .npy .h5 .hdf5 .csv .tsv .parquet .pt .pth .pkl .pickle .gz"
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


@dataclass(frozen=True)
class Source:
    path: Path
    format: Format

    def blocks(self, names: Names) -> Iterator[Block]:
        with reading(self.path):
            yield from self.format.reader.read(self.path, names)


def find_sources(location: str, names: Names) -> tuple[list[Source], list[str]]:
    """What `demos.path` names, in natural order, and a warning about files passed over."""
    with reading(location):
        path = _locate(location)
        if not path.is_dir():
            return [Source(path, _recognise(path))], []
        skipped: list[str] = []
        sources = list(_walk(path, names, skipped))
    if not sources:
        raise InputError(
            f"{location} holds no demonstration files, only {listing(skipped)}. Set demos.path "
            "to a file or a folder of them."
        )
    return sources, [f"passed over {listing(skipped, 5)}: not demonstrations."] if skipped else []


def require_data(path: Path) -> bytes:
    """The first bytes of a file that is neither empty nor a stand-in for the real one."""
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise InputError(f"{path} is empty (0 bytes). Copy or save it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(
            f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
        )
    return head


def _locate(location: str) -> Path:
    if location.startswith("bundled:"):
        folder = Path(str(resources.files("runner.conf"))) / "demos"
        path = folder / f"{location.removeprefix('bundled:')}.npz"
        if not path.is_file():
            known = sorted(f"bundled:{file.stem}" for file in folder.glob("*.npz"))
            raise InputError(f"There is no {location}. Set demos.path to {listing(known)}.")
        return path
    path = Path(location).expanduser()
    minari = minari_root()
    if location and (path.is_file() or path.is_dir()):
        return path
    if location and MINARI.reader.recognises(minari / location):
        return minari / location
    raise InputError(
        f"demos.path={location} does not exist: it is no file or folder ({path.absolute()}), "
        f"and no Minari dataset in {minari}. Correct the path; nothing is downloaded."
    )


def _recognise(path: Path) -> Format:
    head = require_data(path)
    if head.startswith(_COMPRESSED):
        raise InputError(f"{path} is compressed. Unpack it, and set demos.path to the result.")
    return _by_signature(head)


def _by_signature(head: bytes) -> Format:
    return next(each for each in FILES if re.match(each.signature, head, re.DOTALL))


def _walk(folder: Path, names: Names, skipped: list[str]) -> Iterator[Source]:
    for candidate in FOLDERS:
        if candidate.reader.recognises(folder):
            for suffix in ("hdf5", "arrow", "parquet", "npy"):
                for file in folder.rglob(f"[!.]*.{suffix}"):
                    require_data(file)
            yield Source(folder, candidate)
            return
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            yield from _walk(path, names, skipped)
        elif path.suffix.lower() in _DATA_SUFFIXES.split():
            yield Source(path, _recognise(path))
        elif path.is_file() and (found := _by_content(path, names)):
            yield Source(path, found)
        else:
            skipped.append(path.name)


def _by_content(path: Path, names: Names) -> Format | None:
    with path.open("rb") as file:
        head = file.read(4096)
    found = _by_signature(head)
    return None if found is CSV and not CSV.reader.looks_like_table(head, names) else found
