"""Refusing data that would not fit, from its headers."""

from itertools import islice

import numpy as np

from runner.config.schema import DemosConfig
from runner.demos.formats.detection import Source
from runner.demos.interpret.compatibility import dtype_of, part_of
from runner.demos.names import Names
from runner.envs.task import Task
from runner.errors import InputError
from runner.system.memory import available_memory, format_bytes


def check_room(
    sources: list[Source], config: DemosConfig, names: Names, device_bytes: int | None
) -> None:
    """Add up the bytes that loading takes at its peak, and those of the result."""
    peak = result = blocks = 0
    for source in sources:
        # A block is at least one episode, so later ones will not be read.
        wanted = None if config.episodes is None else config.episodes - blocks
        if wanted == 0:
            break
        if source.format.growth is not None:
            peak += source.path.stat().st_size * source.format.growth
            blocks += 1
            continue
        for block in islice(source.blocks(names), wanted):
            matched = names.match(block)
            has_next = any(field.startswith("next_observations") for field in matched)
            blocks += 1
            for field, entries in matched.items():
                derived = field.startswith("observations") and not has_next
                for stored in (block.entries[entry] for entry in entries):
                    dtype = _final_dtype(field, names.task, stored.dtype)
                    final = stored.size * dtype.itemsize
                    copies = derived + (dtype != stored.dtype or len(entries) > 1)
                    peak += stored.size * stored.dtype.itemsize + final * copies
                    if "observations" in field or field in ("actions", "rewards"):
                        result += final * (1 + derived)
    peak += result if blocks > 1 else 0  # to join them
    if peak > (free := available_memory()):
        raise InputError(
            f"{config.path} needs {format_bytes(peak)} of memory to load, but "
            f"{format_bytes(free)} is free. Split it into a folder of files and take the "
            "first with demos.episodes=N, or use a machine with more memory."
        )
    if config.episodes is None:
        check_device(str(config.path), result // config.subsample, device_bytes)


def check_device(where: str, needed: int, free: int | None) -> None:
    if free is not None and needed > free:
        raise InputError(
            f"{where} needs {format_bytes(needed)} on the device, but {format_bytes(free)} is "
            "free there. Use less of it with demos.episodes=N or demos.subsample=K, or set "
            "device=cpu."
        )


def _final_dtype(field: str, task: Task | None, stored: np.dtype) -> np.dtype:
    if field == "rewards":
        return np.dtype(np.float32)
    if task is None or not (field == "actions" or "observations" in field):
        return stored
    space = task.action_space if field == "actions" else part_of(task.observation_space, field)
    return stored if space is None or space.dtype is None else dtype_of(space)
