"""Refusing data that would not fit, from its headers."""

from dataclasses import dataclass

import numpy as np

from runner.demos.blocks import Block
from runner.demos.interpret.compatibility import dtype_of, part_of
from runner.demos.names import Names
from runner.envs.task import Task
from runner.errors import InputError
from runner.system.memory import available_memory, format_bytes


@dataclass
class Needs:
    """Bytes, added up over blocks."""

    stored: int = 0  # the arrays as the files have them
    made: int = 0  # those that loading makes beside them
    result: int = 0  # the demonstrations, before episodes and transitions are chosen
    blocks: int = 0

    def add(self, block: Block, names: Names, task: Task | None) -> None:
        matched = names.match(block)
        has_next = any(field.startswith("next_observations") for field in matched)
        self.blocks += 1
        for field, entries in matched.items():
            derived = field.startswith("observations") and not has_next
            for stored in (block.entries[entry] for entry in entries):
                dtype = _final_dtype(field, task, stored.dtype)
                final = stored.size * dtype.itemsize
                self.stored += stored.size * stored.dtype.itemsize
                self.made += final * (derived + (dtype != stored.dtype or len(entries) > 1))
                if "observations" in field or field in ("actions", "rewards"):
                    self.result += final * (1 + derived)

    def check_memory(self, where: str) -> None:
        needed = self.stored + self.made + (self.result if self.blocks > 1 else 0)  # to join them
        if needed > (free := available_memory()):
            raise InputError(
                f"{where} needs {format_bytes(needed)} of memory to load, but "
                f"{format_bytes(free)} is free. Split it into a folder of files and take the "
                "first with demos.episodes=N, or use a machine with more memory."
            )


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
