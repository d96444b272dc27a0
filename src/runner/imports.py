"""Classes that a setting names."""

import importlib
from typing import TypeVar

from runner.errors import InputError

Base = TypeVar("Base")


def import_subclass(name: str, base: type[Base], setting: str) -> type[Base]:
    """The class `module.Class` or `module:Class`. Nothing but a subclass of `base` is returned."""
    module, _, attribute = name.replace(":", ".").rpartition(".")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{setting}: cannot import '{name}' ({error}). Write it as module.Class, with the "
            "module installed or in the current folder."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{setting}: '{name}' is no {base.__name__}. Name a subclass of that.")
    return found
