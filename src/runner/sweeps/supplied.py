"""What a sweep from Python hands to its jobs besides their settings.

It travels through a pipe. No folder holds it, so a resume never reads a pickle from one.
"""

import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import cloudpickle

from runner.errors import InputError, described
from runner.sweeps.plan import Plan


@dataclass(frozen=True)
class Supplied:
    env_function: Callable[..., Any] | None = None
    arrays: Any = None  # in place of demos.path
    callbacks: Sequence[Callable[..., Any]] = ()


def packed(supplied: Supplied | None, plan: Plan) -> bytes:
    """With the caller's import path, and any environment that only the caller has registered."""
    if supplied is None:
        return pickle.dumps(None)
    from gymnasium import registry

    names = {str(job.settings["env"].get("id")) for job in plan.jobs}
    try:
        contents = cloudpickle.dumps((supplied, {n: registry[n] for n in names & registry.keys()}))
    except Exception as error:  # every object refuses in a way of its own
        raise InputError(
            f"A sweep's functions and arrays go to other processes, and these cannot ({error}). "
            "Create such objects inside the function, or call `train` for each setting."
        ) from None
    return pickle.dumps((sys.path, contents))


def received(pipe: BinaryIO) -> Supplied:
    if (parcel := pickle.load(pipe)) is None:
        return Supplied()
    sys.path += [path for path in parcel[0] if path not in sys.path]
    from gymnasium import registry

    try:
        supplied, specs = pickle.loads(parcel[1])
    except Exception as error:  # it runs the user's imports
        raise InputError(
            f"The sweep's functions cannot be opened in a job's process ({described(error)}). "
            "Define them in the notebook or the script itself, or in a module that can be imported."
        ) from None
    registry.update(specs)
    return supplied
