"""What the paths in settings name, as far as that is known without reading them."""

import glob
import os
import re
from importlib import resources
from pathlib import Path
from typing import Any

from runner.errors import InputError


def moved(lost: Path, folder: Path) -> Path | None:
    """Where `lost` is now, if it moved as part of a project together with the run in `folder`."""
    tails = (Path(*lost.parts[start:]) for start in range(1, len(lost.parts)))
    places = (parent / tail for tail in tails for parent in folder.parents)
    return next(filter(os.path.exists, places), None)


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def anchored(demos_path: Any) -> Any:
    """A demos.path that means the same from every working folder."""
    if isinstance(demos_path, list):
        return [anchored(each) for each in demos_path]
    if not isinstance(demos_path, str) or demos_path.startswith("bundled:"):
        return demos_path
    path, dataset = Path(demos_path).expanduser(), minari_root() / demos_path
    if not path.exists() and not dataset.is_dir() and glob.has_magic(demos_path):
        return str(Path(glob.escape(str(Path.cwd()))) / path)
    return str((dataset if not path.exists() and dataset.is_dir() else path).absolute())


def locate(demos_path: str | list[str] | None) -> list[list[Path]]:
    """The files and folders that each item of demos.path names."""
    return list(map(_matches, demos_path if isinstance(demos_path, list) else [demos_path or ""]))


def _matches(location: str) -> list[Path]:
    if location.startswith("bundled:"):
        folder = Path(str(resources.files("runner.conf"))) / "demos"
        known = {f"bundled:{file.stem}": file for file in sorted(folder.glob("*.npz"))}
        if location not in known:
            raise InputError(f"There is no {location}. Set demos.path to {' or '.join(known)}.")
        return [known[location]]
    path, dataset = Path(location).expanduser(), minari_root() / location
    if location and (path.is_file() or path.is_dir()):
        return [path]
    if location and any((dataset / part / "metadata.json").is_file() for part in ("data", "")):
        return [dataset]
    names = glob.glob(str(path), recursive=True) if glob.has_magic(location) else []  # noqa: PTH207
    found = {Path(name) for name in names}
    if found:  # a folder is read with all that it holds
        return [each for each in found if found.isdisjoint(each.parents)]
    raise InputError(
        f"demos.path={location} does not exist: it matches no file or folder ({path.absolute()}), "
        f"and no Minari dataset in {minari_root()}. Correct the path; nothing is downloaded."
    )


def slug(name: str) -> str:
    """A name as a part of a folder's name that needs no quotes in a shell."""
    return re.sub(r"[^\w.]+", "-", name)[:48].strip("-")
