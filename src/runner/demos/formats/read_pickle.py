"""Pickles and `torch.save` files of plain data, read without running anything that they name.

NumPy's own constructors trust the state that a pickle hands them, so they are not called either:
stand-ins collect the bytes, and arrays are built from those afterwards.
"""

import os
import pickle
import pickletools
import re
import zipfile
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from runner.demos.interpret.names import Names
from runner.errors import InputError
from runner.system.memory import available_memory, format_bytes

_COPIES, _BYTES_AN_OPCODE = 3, 70  # at the peak of loading, as measured on lists of steps
_OPCODES_TO_JUDGE_BY = 1_000_000

# A zip archive whose first member, named after 30 bytes of header, is data.pkl; or the old format.
TORCH = rb"PK.{28}[^\0]*/data\.pkl(?!\.npy)|\x80.{0,21}\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"


def read(path: Path, names: Names) -> Iterator[Any]:
    with path.open("rb") as file:
        torch = re.match(TORCH, file.peek(), re.DOTALL)
        if torch and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as inner:
                check_room(inner, str(path))
        elif not torch:
            check_room(file, str(path))
        items = [(_load_torch if torch else unpickle)(file, str(path))]
        while not torch and file.peek(1):  # a recording loop may dump one episode after another
            items.append(unpickle(file, str(path)))
    yield items if len(items) > 1 else items[0]


def check_room(file: IO[bytes], where: str) -> None:
    """A pickle's size says little of the memory that it takes, and its number of objects much."""
    start, free = file.tell(), available_memory()
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    if size * (_COPIES + _BYTES_AN_OPCODE) <= free:
        return
    count = 0
    with suppress(ValueError):  # at its end, or at damage that loading will name
        while count < _OPCODES_TO_JUDGE_BY:
            count += sum(1 for _ in islice(pickletools.genops(file), _OPCODES_TO_JUDGE_BY - count))
    needed = size * _COPIES + _BYTES_AN_OPCODE * count * size // max(1, file.tell() - start)
    file.seek(start)
    if needed > free:
        raise InputError(
            f"{where} needs {format_bytes(needed)} of memory to load, but {format_bytes(free)} is "
            "free. Save each field as one array, or split it into files."
        )


def unpickle(file: IO[bytes], where: str) -> Any:
    return build(_Unpickler(file, where).load(), where)


def _load_torch(file: IO[bytes], where: str) -> Any:
    import torch

    allowed: list[Any] = [(stand_in, name) for name, stand_in in NUMPY_STAND_INS.items()]
    try:
        with torch.serialization.safe_globals(allowed):
            return build(torch.load(file, map_location="cpu", weights_only=True), where)
    except pickle.UnpicklingError as error:  # its message would advise turning the protection off
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise refusal(where, f"a pickled {named[1] if named else 'object'}") from None


def refusal(where: str, what: str) -> InputError:
    return InputError(
        f"{where} holds {what}, and anything but plain data can run code. If you trust the file, "
        "load it yourself and save it with numpy.savez('demos.npz', observations=..., actions=...)."
    )


class _Dtype:
    def __init__(self, code: str, *flags: bool) -> None:
        self.code = code
        self.order: Any = "|"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]


class _Array:
    """numpy's `_frombuffer` gets its content as arguments, and `_reconstruct` as state."""

    def __init__(self, *content: Any) -> None:
        self.content = content

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.content = data, dtype, shape, "F" if fortran else "C"


NUMPY_STAND_INS: dict[str, Any] = {"numpy.dtype": _Dtype, "numpy.ndarray": _Array}
for _core in ("numpy.core", "numpy._core"):
    NUMPY_STAND_INS[f"{_core}.multiarray._reconstruct"] = _Array
    NUMPY_STAND_INS[f"{_core}.multiarray.scalar"] = lambda dtype, data: _Array(data, dtype, (), "C")
    NUMPY_STAND_INS[f"{_core}.numeric._frombuffer"] = _Array
_KINDS = (list, dict, tuple, set, frozenset, OrderedDict, defaultdict, deque)
_CONTAINERS = {f"{kind.__module__}.{kind.__name__}": kind for kind in _KINDS}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], where: str) -> None:
        super().__init__(file, encoding="latin1")  # how Python 2 wrote an array's bytes
        self._where = where

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}"
        if full in ("_codecs.encode", "__builtin__.bytes"):  # bytes, before protocol 3
            return lambda text="", encoding="": text.encode("latin1")
        if full in NUMPY_STAND_INS:
            # A new function each time, as a pickle can set attributes on what it is given.
            return lambda *arguments: NUMPY_STAND_INS[full](*arguments)
        if kind := _CONTAINERS.get(full.replace("__builtin__.", "builtins.")):
            return kind
        raise refusal(self._where, f"a pickled {full}")


def build(loaded: Any, where: str) -> Any:
    """Replace the stand-ins with arrays. An array of objects becomes a list."""
    built: dict[int, Any] = {}  # a pickle may refer to one object any number of times

    def visit(value: Any) -> Any:
        if not isinstance(value, dict | list | tuple | deque | _Array):
            return value
        if id(value) not in built:
            if isinstance(value, _Array):
                built[id(value)] = array(*value.content)
            elif isinstance(value, dict):
                built[id(value)] = {str(visit(key)): visit(item) for key, item in value.items()}
            else:
                built[id(value)] = (tuple if type(value) is tuple else list)(map(visit, value))
        return built[id(value)]

    def array(data: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> Any:
        if dtype.code.startswith("O"):
            return np.fromiter(map(visit, data), object, len(data)).reshape(shape).tolist()
        if not re.fullmatch(r"[biufcSUMm]\d+", dtype.code):
            raise refusal(where, f"an array of type {dtype.code}")
        kind = np.dtype(dtype.code.replace("M", "i").replace("m", "i")).newbyteorder(dtype.order)
        if kind.itemsize == 0:
            return ""
        values = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind)
        if axes is not None:
            return values.reshape(shape).transpose(axes)
        return values.reshape(shape, order=order)[()]

    return visit(loaded)
