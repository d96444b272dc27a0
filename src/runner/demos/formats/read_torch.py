"""Dicts and lists written by `torch.save`, of tensors or NumPy arrays."""

import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.demos.blocks import Block, Hints
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.read_pickle import NUMPY_STAND_INS, build, refusal

_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


def recognises(path: Path, head: bytes) -> bool:
    if head.startswith(b"PK"):  # the name of the archive's first member follows 30 bytes of header
        return head[30 : 30 + int.from_bytes(head[26:28], "little")].endswith(b"/data.pkl")
    return head.startswith(b"\x80") and _LEGACY_MAGIC in head[:32]


def read(path: Path, hints: Hints) -> Iterator[Block]:
    import torch

    allowed: list[Any] = [(stand_in, name) for name, stand_in in NUMPY_STAND_INS.items()]
    try:
        with torch.serialization.safe_globals(allowed), path.open("rb") as file:
            loaded = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message would advise turning the protection off.
        named = re.search(r"GLOBAL (\S+)", str(error))
        what = f"a pickled {named[1]}" if named else "something that torch cannot load as weights"
        raise refusal(str(path), what) from None
    yield from find_blocks(build(loaded, str(path)), str(path), hints)
