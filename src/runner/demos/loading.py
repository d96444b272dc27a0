"""From a path, or from arrays, to checked demonstrations."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runner.config.schema import DemosConfig
from runner.demos.blocks import Block, listing
from runner.demos.capacity import check_device, check_room
from runner.demos.context import Context
from runner.demos.demonstrations import Demonstrations
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.detection import Source, find_sources
from runner.demos.interpret.compatibility import MisfitError, fit, fit_observations
from runner.demos.interpret.fields import parts_of
from runner.demos.interpret.names import OBSERVED
from runner.demos.interpret.recording import Recording, interpret
from runner.demos.interpret.slips import check_frozen, drop_leaked_resets
from runner.demos.interpret.warnings import about_episodes, about_fit
from runner.demos.selection import choose_episodes, chosen_episodes, select
from runner.envs.task import Task

log = logging.getLogger(__name__)


def load(
    config: DemosConfig,
    task: Task,
    seed: int,
    *,
    need_actions: bool = True,
    device_bytes: int | None = None,
    arrays: Mapping[str, Any] | Sequence[Any] | None = None,
) -> Demonstrations:
    """Read `config.path` for `task`, or else `arrays`, whose memory the result may share.

    `device_bytes` is the room on the device that trains.
    """
    context = Context(config, task)
    if arrays is None:
        where, blocks = str(config.path), read_blocks(find_sources(context), context, device_bytes)
    else:
        where = "The demonstration data"
        blocks = find_blocks(
            arrays if isinstance(arrays, Mapping | tuple) else list(arrays), where, context.names
        )
    recordings = choose_episodes((interpret(block, context) for block in blocks), context)
    fit_all(recordings, task, need_actions, context)
    context.warn(*about_episodes(recordings, chosen_episodes(recordings)[0]))
    for warning in context.warnings:
        log.warning("%s: %s", where, warning)
    demos = select(recordings, config.subsample, seed, task)
    check_device(where, demos.nbytes, device_bytes)
    return demos


def read_blocks(
    sources: list[Source], context: Context, device_bytes: int | None
) -> Iterable[Block]:
    check_room(sources, context, device_bytes)
    return (block for source in sources for block in source.blocks(context.names))


def fit_all(recordings: list[Recording], task: Task, need_actions: bool, context: Context) -> None:
    """Give the recordings the shapes and types of `task`. Actions stay only if needed or fit."""
    for each in recordings:
        fields = {name: field for name, field in each.fields.items() if name == "rewards"}
        for field in (field for field in OBSERVED[::-1] if parts_of(each.fields, field)):
            fields = fit_observations(each.fields, field, task, each.table, context) | fields
        if actions := each.fields.get("actions"):
            try:
                what = f"the actions of {task.name}"
                fields["actions"] = fit(actions, task.action_space, what, each.table, context)
            except MisfitError:
                if need_actions:
                    raise
                context.warn(f"its actions are not those of {task.name}, and are not used.")
        elif need_actions:
            raise MisfitError(
                f"{each.where} has no actions under a name that is known; besides the known "
                f"fields it holds {listing(each.unused)}. Say which they are with "
                "demos.keys.actions=NAME, or learn without them with algo.state_only=true."
            )
        each.fields = fields
    pairs = (r.has_final.any() or (r.ends.known and r.ends.lengths.max() > 1) for r in recordings)
    if not need_actions and not any(pairs):
        raise MisfitError(
            f"{recordings[0].where} has no next observations, nor episodes to take them from, and "
            "algo.state_only learns from them. Add 'next_observations', or 'terminals' and "
            "'timeouts'."
        )
    if context.config.repair:
        check_frozen(recordings, context)
        drop_leaked_resets(recordings, context)
    context.warn(*about_fit(recordings, chosen_episodes(recordings)[0], task))
