"""The formats, and finding which one a path holds by its content."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from runner.config.paths import minari_root
from runner.demos.blocks import Block, Hints, listing, natural_order, reading
from runner.demos.formats import (
    read_csv,
    read_hdf5,
    read_imitation,
    read_minari,
    read_numpy,
    read_parquet,
    read_pickle,
    read_torch,
)
from runner.errors import InputError


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Path, bytes], bool]  # from the path and a file's first bytes
    read: Callable[[Path, Hints], Iterator[Block]]
    growth: int | None = None  # with no header to go by: bytes of memory for a byte of file


FOLDERS = (
    Format("Minari", read_minari.recognises, read_minari.read),
    Format("imitation's Arrow folder", read_imitation.recognises, read_imitation.read),
    Format("npy folder", read_numpy.recognises_folder, read_numpy.read_folder),
)
CSV = Format("CSV", read_csv.recognises, read_csv.read, growth=5)
FILES = (
    Format("torch", read_torch.recognises, read_torch.read, growth=2),
    Format("npz", read_numpy.recognises_npz, read_numpy.read_npz),
    Format("npy", read_numpy.recognises_npy, read_numpy.read_npy, growth=3),
    Format("HDF5", read_hdf5.recognises, read_hdf5.read),
    Format("Parquet", read_parquet.recognises, read_parquet.read),
    Format("pickle", read_pickle.recognises, read_pickle.read, growth=3),
    CSV,
)
# In a folder, a file with such a name must be readable; another may be a README or a video.
_DATA_SUFFIXES = ".npz .npy .h5 .hdf5 .csv .tsv .parquet .pt .pth .pkl .pickle .gz"
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


@dataclass(frozen=True)
class Source:
    path: Path
    format: Format

    def blocks(self, hints: Hints) -> Iterator[Block]:
        with reading(self.path):
            yield from self.format.read(self.path, hints)


def find_sources(location: str, hints: Hints) -> tuple[list[Source], list[str]]:
    """What `demos.path` names, in natural order, and a warning about files passed over."""
    with reading(location):
        path = _locate(location)
        if not path.is_dir():
            return [Source(path, _recognise(path))], []
        skipped: list[str] = []
        sources = list(_walk(path, hints, skipped))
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
    if location and read_minari.recognises(minari / location, b""):
        return minari / location
    raise InputError(
        f"demos.path={location} does not exist: it is no file or folder ({path.absolute()}), "
        f"and no Minari dataset in {minari}. Correct the path; nothing is downloaded."
    )


def _recognise(path: Path) -> Format:
    head = require_data(path)
    if head.startswith(_COMPRESSED):
        raise InputError(f"{path} is compressed. Unpack it, and set demos.path to the result.")
    for candidate in FILES:
        if candidate.recognises(path, head):
            return candidate
    raise InputError(
        f"{path} is in none of the formats that can be read "
        f"({', '.join(each.name for each in FILES)}), or is damaged. Save it with numpy.savez."
    )


def _walk(folder: Path, hints: Hints, skipped: list[str]) -> Iterator[Source]:
    for candidate in FOLDERS:
        if candidate.recognises(folder, b""):
            for suffix in ("hdf5", "arrow", "parquet", "npy"):
                for file in folder.rglob(f"[!.]*.{suffix}"):
                    require_data(file)
            yield Source(folder, candidate)
            return
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            yield from _walk(path, hints, skipped)
        elif path.suffix.lower() in _DATA_SUFFIXES.split():
            yield Source(path, _recognise(path))
        elif path.is_file() and (found := _by_content(path, hints)):
            yield Source(path, found)
        else:
            skipped.append(path.name)


def _by_content(path: Path, hints: Hints) -> Format | None:
    with path.open("rb") as file:
        head = file.read(4096)
    found = next((each for each in FILES if each.recognises(path, head)), None)
    return None if found is CSV and not read_csv.looks_like_table(head, hints) else found
