"""What `demos.path` can name, as far as that is known without reading it."""

import os
from pathlib import Path
from typing import Any


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def anchored(demos_path: Any) -> Any:
    """A demos.path that means the same from every working folder."""
    if not isinstance(demos_path, str) or demos_path.startswith("bundled:"):
        return demos_path
    path, dataset = Path(demos_path).expanduser(), minari_root() / demos_path
    return str((dataset if not path.exists() and dataset.is_dir() else path).absolute())
