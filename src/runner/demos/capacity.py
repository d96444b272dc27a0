"""Refusing data that would not fit, from its headers."""

import math
import sys
from collections.abc import Iterator
from itertools import islice

from runner.demos.blocks import Block
from runner.demos.context import Context
from runner.demos.formats.detection import Source
from runner.errors import InputError
from runner.system.memory import available_memory, format_bytes

MEMORY = "of memory to load", "Split it into files and take the first with demos.episodes=N."
DEVICE = "on the device", "Use less with demos.episodes=N or demos.subsample=K, or set device=cpu."


def within_room(sources: list[Source], context: Context, room: int | None) -> Iterator[Block]:
    """The blocks, once the bytes at loading's peak fit in memory, and the result's in `room`."""
    config, peak, result, count = context.config, 0, 0, 0
    filtered = config.min_return is not None or config.only_successful
    # A block is at least one episode, so later ones will not be read.
    wanted = config.episodes if config.episodes and not filtered else sys.maxsize
    for source in sources:
        if count >= wanted:
            break
        if growth := source.format.growth:
            peak += growth * sum(file.stat().st_size for file in source.fields or [source.path])
            count += 1
            continue
        for block in islice(source.blocks(context.names), wanted - count):
            known = [s for n, s in block.entries.items() if context.names.field(n, block.table)]
            count += 1
            for stored in known or block.entries.values():
                size, width = math.prod(stored.shape), stored.dtype.itemsize
                result += size * min(width, 4)
                peak += size * (width + 4 * (width > 4 or block.table))  # a copy as float32
    check(config.path, peak + result * (count > 1), available_memory(), MEMORY)  # with the join
    if config.episodes is None and not filtered:
        check(config.path, result // config.subsample, room, DEVICE)
    return (block for source in sources for block in source.blocks(context.names))


def check(where: object, needed: int, free: int | None, place: tuple[str, str]) -> None:
    if free is not None and needed > free:
        sizes = f"{format_bytes(needed)} {place[0]}, but {format_bytes(free)} is free"
        raise InputError(f"{where} needs {sizes}. {place[1]}")
