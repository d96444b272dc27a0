"""What the paths in settings name, as far as that is known without reading them."""

import os
from pathlib import Path
from typing import Any


def moved(lost: Path, folder: Path) -> Path | None:
    """Where `lost` is now, if it moved as part of a project together with the run in `folder`."""
    tails = (Path(*lost.parts[start:]) for start in range(1, len(lost.parts)))
    places = (parent / tail for tail in tails for parent in folder.parents)
    return next(filter(os.path.exists, places), None)


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def anchored(demos_path: Any) -> Any:
    """A demos.path that means the same from every working folder."""
    if not isinstance(demos_path, str) or demos_path.startswith("bundled:"):
        return demos_path
    path, dataset = Path(demos_path).expanduser(), minari_root() / demos_path
    return str((dataset if not path.exists() and dataset.is_dir() else path).absolute())
