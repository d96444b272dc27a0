"""Refusing data that would not fit, from its headers."""

import math
from collections.abc import Iterator
from itertools import islice

from runner.demos.blocks import Block
from runner.demos.context import Context
from runner.demos.formats.detection import Source
from runner.errors import InputError
from runner.system.memory import available_memory, format_bytes


def within_room(sources: list[Source], context: Context, room: int | None) -> Iterator[Block]:
    """The blocks, once the bytes at loading's peak fit in memory, and the result's in `room`."""
    config, peak, result, blocks = context.config, 0, 0, 0
    filtered = config.min_return is not None or config.only_successful
    for source in sources:
        # A block is at least one episode, so later ones will not be read.
        wanted = None if config.episodes is None or filtered else config.episodes - blocks
        if wanted == 0:
            break
        if source.format.growth is not None:
            files = source.fields or [source.path]
            peak += sum(file.stat().st_size for file in files) * source.format.growth
            blocks += 1
            continue
        for block in islice(source.blocks(context.names), wanted):
            known = [s for n, s in block.entries.items() if context.names.field(n, block.table)]
            blocks += 1
            for stored in known or block.entries.values():
                size, width = math.prod(stored.shape), stored.dtype.itemsize
                result += size * min(width, 4)
                peak += size * (width + 4 * (width > 4 or block.table))  # a copy as float32
    peak += result if blocks > 1 else 0  # to join them
    if peak > (free := available_memory()):
        raise InputError(
            f"{config.path} needs {format_bytes(peak)} of memory to load, but "
            f"{format_bytes(free)} is free. Split it into a folder of files and take the "
            "first with demos.episodes=N, or use a machine with more memory."
        )
    if config.episodes is None and not filtered:
        check_device(str(config.path), result // config.subsample, room)
    return (block for source in sources for block in source.blocks(context.names))


def check_device(where: str, needed: int, free: int | None) -> None:
    if free is not None and needed > free:
        raise InputError(
            f"{where} needs {format_bytes(needed)} on the device, but {format_bytes(free)} is "
            "free there. Use less of it with demos.episodes=N or demos.subsample=K, or set "
            "device=cpu."
        )
