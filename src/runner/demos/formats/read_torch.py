"""Dicts and lists written by `torch.save`, of tensors or NumPy arrays."""

import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from runner.demos.formats.read_pickle import NUMPY_STAND_INS, build, refusal
from runner.demos.interpret.names import Names


def read(path: Path, names: Names) -> Iterator[Any]:
    allowed: list[Any] = [(stand_in, name) for name, stand_in in NUMPY_STAND_INS.items()]
    try:
        with torch.serialization.safe_globals(allowed), path.open("rb") as file:
            loaded = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message would advise turning the protection off.
        named = re.search(r"GLOBAL (\S+)", str(error))
        what = f"a pickled {named[1]}" if named else "something that torch cannot load as weights"
        raise refusal(str(path), what) from None
    yield build(loaded, str(path))
