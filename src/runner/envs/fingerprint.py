"""Telling apart users' functions, of environments and of experts, whose names say little."""

import ast
import dis
import hashlib
import inspect
import json
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from runner.config.plain import to_plain
from runner.envs.interface import layers_of
from runner.errors import InputError


def fingerprint(function: Callable[..., Any], env: gymnasium.Env[Any, Any]) -> str:
    """A hash of the function's code and constants, and of the classes, arguments and spaces of
    what it built. Whatever is called a seed is left out, so that a task's seeds share one."""
    facts = [*_of_function(function), repr(env.observation_space), repr(env.action_space)]
    spec = env.unwrapped.spec
    facts += [spec.id, _settings(spec.kwargs)] if isinstance(spec, EnvSpec) else []
    for layer in layers_of(env):
        names = inspect.signature(type(layer).__init__).parameters
        given = {name: value for name, value in vars(layer).items() if name.lstrip("_") in names}
        facts += [type(layer).__qualname__, _settings(given)]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def code_sha256(function: Callable[..., Any]) -> str:
    """A hash of a function, with the constants and the functions of its module that it names.

    Comments, layout and the rest of its file do not count.
    """
    facts: list[Any] = []
    reached = [function]
    for each in reached:
        if isinstance(each, partial):
            facts.append(_arguments(each))
            reached.append(each.func)
            continue
        code = each if inspect.isroutine(each) else type(each)
        with suppress(OSError, TypeError, SyntaxError):  # not every function has a source
            facts.append(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code)))))
        if inspect.isfunction(each):
            seen = inspect.getclosurevars(each)
            values = {**seen.globals, **seen.nonlocals}
            # Those that the function assigns to, or that can grow, are its memory.
            own = {i.argval for i in dis.get_instructions(each) if i.opname.startswith("STORE_")}
            fixed = {n: v for n, v in values.items() if not isinstance(v, dict | list)}
            facts.append(_settings({n: v for n, v in fixed.items() if n not in own}))
            helpers = filter(inspect.isfunction, values.values())
            reached += [h for h in helpers if h.__module__ == each.__module__ and h not in reached]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _of_function(function: Any) -> Iterator[Any]:
    if isinstance(function, partial):
        yield _arguments(function)
        yield from _of_function(function.func)
        return
    yield getattr(function, "__qualname__", type(function).__qualname__)
    if inspect.isfunction(function):
        seen = inspect.getclosurevars(function)
        defaults = {n: p.default for n, p in inspect.signature(function).parameters.items()}
        values = {**seen.globals, **seen.nonlocals, **defaults}
        # Those that can grow often collect what happens. As arguments, they count all the same.
        yield _settings({n: v for n, v in values.items() if not isinstance(v, dict | list)})
        yield from _of_code(function.__code__)


def _arguments(function: partial[Any]) -> dict[str, Any]:
    return _settings({str(i): arg for i, arg in enumerate(function.args)} | function.keywords)


def _of_code(code: CodeType) -> Iterator[Any]:
    yield code.co_names
    for constant in code.co_consts:
        yield list(_of_code(constant)) if inspect.iscode(constant) else _settings({"": constant})


def _settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """The plain values. Sets are left out, because their order varies between processes."""
    found = {}
    for name, value in sorted(values.items()):
        if "seed" not in name.lower() and not isinstance(value, set):
            with suppress(InputError):
                found[name] = to_plain(value, name)
    return found
