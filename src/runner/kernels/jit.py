"""How a function becomes machine code, once for each version of the source and each processor."""

import fcntl
import hashlib
import logging
import os
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar, cast

import numba
import platformdirs
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.event import Listener, install_listener
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from runner.errors import InputError

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN_TYPES = {int: types.int64, bool: types.boolean}


# The processor that LLVM compiles for: its architecture, name and features.
TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()

_config: Any = numba.config
_OPTIONS: dict[str, Any] = {
    "_nrt": False,  # without Numba's runtime, code that would allocate does not compile
    "error_model": "numpy",  # a division by zero gives an infinity, as in torch
    "fastmath": {"contract"},  # no flag that lets LLVM assume away a NaN or an infinity
    "no_cfunc_wrapper": True,
}


class _LinkedOnly(JITCodeLibrary):
    """A subroutine's code, which runs only as a part of a kernel.

    Numba would optimise it and make machine code of it, with all that it calls, and again for each
    of its callers. Leaving that to the kernel halves the time to compile. Numba has no option for
    it, so pyproject.toml admits only the versions whose internals this was tried with.
    """

    codegen: Any = SimpleNamespace(set_env=lambda *_: None)  # it would write into machine code

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SubroutineCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


_SUBROUTINE = _OPTIONS | {"pipeline_class": _SubroutineCompiler}


def subroutine(function: Function) -> Function:
    """A function that kernels call. It is compiled and cached as a part of them."""
    return register_jitable(**_SUBROUTINE)(function)


def inlined(function: Function) -> Function:
    """A subroutine for one sample, where passing its arrays would take as long as its work."""
    return register_jitable(**_SUBROUTINE, forceinline=True)(function)


def summing(function: Function) -> Function:
    """A subroutine whose sums LLVM may put in another order, as it must to vectorise them."""
    return register_jitable(**_SUBROUTINE | {"fastmath": {"contract", "reassoc"}})(function)


def kernel(function: Function) -> Function:
    """A function that Python calls. It is loaded or compiled here, for its annotated types."""
    hints = typing.get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
    with _cache_in_use() as cached, install_listener("numba:compile", _Notice()):
        return cast(Function, numba.njit(signature, cache=cached, **_OPTIONS)(function))


def _numba_type(hint: Any) -> types.Type:
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    if hint in _PLAIN_TYPES:
        return _PLAIN_TYPES[hint]
    fields = typing.get_type_hints(hint, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)


@cache
def _cache_folder() -> Path | None:
    """Numba watches only a kernel's own file, so the folder's name covers all that it may call."""
    settings = TARGET, numba.__version__, _config.BOUNDSCHECK, int(_config.OPT)
    digest = hashlib.sha256(repr(settings).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = Path(os.getenv("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir())
    folder = root / "gail-runner" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "lock").open("a").close()
    except OSError as error:
        log.warning(
            f"Compiled code cannot be kept in {folder} ({error.strerror}), so every run compiles "
            "it again. Set NUMBA_CACHE_DIR to a folder that you can write to."
        )
        return None
    return folder


@contextmanager
def _cache_in_use() -> Iterator[bool]:
    """Of the jobs that start together, one compiles, and the others wait for its result."""
    folder, users_own = _cache_folder(), _config.CACHE_DIR
    if folder is None:
        yield False
        return
    _config.reload_config()  # now, or Numba would do it in passing and undo the next line
    _config.CACHE_DIR = str(folder)
    try:
        with (folder / "lock").open("a") as lock:
            # Where there are no locks, as on Lustre, each job compiles. Numba's writes are atomic.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield True
    except numba.core.errors.NumbaError:
        raise
    except Exception as error:  # a damaged file can surface as almost any exception
        raise InputError(
            f"The compiled code in {folder} cannot be used ({type(error).__name__}: {error}). "
            "Delete that folder, or train without Numba: learner.fast=false."
        ) from None
    finally:
        _config.CACHE_DIR = users_own


class _Notice(Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            log.info("Compiling for this processor. That happens once, and takes up to 30 s.")

    def on_end(self, event: Any) -> None:
        pass
