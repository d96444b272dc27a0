"""From a path, or from arrays, to checked demonstrations."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from runner.config.schema import DemosConfig
from runner.demos.blocks import Block, in_memory, listing
from runner.demos.capacity import DEVICE, check, within_room
from runner.demos.context import Context
from runner.demos.demonstrations import Demonstrations
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.detection import find_sources
from runner.demos.interpret.compatibility import MisfitError, fitted
from runner.demos.interpret.outcomes import settle_outcomes
from runner.demos.interpret.recording import Recording, interpret
from runner.demos.interpret.slips import align, mend
from runner.demos.interpret.warnings import about_bounds, about_episodes
from runner.demos.selection import choose_episodes, join, kept_rows, passing, select
from runner.envs.task import Task

log = logging.getLogger(__name__)

ARRAYS = "The demonstration data"  # in messages, in place of a file's name


def load(
    config: DemosConfig,
    task: Task,
    seed: int,
    *,
    need_actions: bool = True,
    device_bytes: int | None = None,
    arrays: Any = None,
    keep_whole: bool = False,
) -> Demonstrations:
    """Read `config.path`, or else `arrays` and share their memory. `device_bytes` are free."""
    context = Context(config, task)
    where = str(config.path) if arrays is None else ARRAYS
    with in_memory(where):
        if arrays is None:
            blocks = within_room(find_sources(context), context, device_bytes)
        else:
            blocks = find_blocks(arrays, where, context.names)
        recording = combine(read(blocks, context), need_actions, context)

        def selected(subsample: int, seed: int) -> Demonstrations:
            kept = replace(recording, fields=dict(recording.fields))  # `select` empties those
            return select(kept, subsample, seed, task)

        common = whole = None
        if config.subsample > 1:
            common = selected(config.subsample, 0).sha256()
            if keep_whole:
                whole = selected(1, 0), kept_rows(recording.episodes.length, config.subsample, seed)
        demos = select(recording, config.subsample, seed, task)
        demos = replace(demos, data_sha256=common, whole=whole)
    for guess in context.guesses:
        log.info("%s: %s", where, guess)
    for warning in context.warnings:
        log.warning("%s: %s", where, warning)
    check(where, demos.nbytes, device_bytes, DEVICE)
    return demos


def read(blocks: Iterable[Block], context: Context) -> list[Recording]:
    """As many as hold `demos.episodes` that pass the filters. Later ones are not read."""
    recordings, count = [], 0
    for block in blocks:
        recordings.append(interpret(block, context))
        count += passing(recordings[-1], context).sum()
        if context.config.episodes and count >= context.config.episodes:
            break
    return recordings


def combine(recordings: list[Recording], need_actions: bool, context: Context) -> Recording:
    """The chosen episodes, in the layout of the task if there is one."""
    task = context.task
    for each in recordings:
        if task:
            each.fields = fitted(each.fields, each.table, task, need_actions, context)
        if task and need_actions and "actions" not in each.fields:
            raise MisfitError(
                f"{each.where} has no actions, and the names {listing(each.unused)} are unknown. "
                "Set demos.keys.actions=NAME, or do without: algo=gail algo.state_only=true."
            )
    recording = join(recordings, context)
    if context.config.repair:
        mend(recording, context)
    settle_outcomes(recording.episodes, context)
    align(recording, context)
    e = recording.episodes = choose_episodes(recording, context)
    if not need_actions and not (e.has_final | (e.known & (e.length > 1))).any():
        raise MisfitError(
            f"{recording.where} has no next observations, nor episodes to take them from, and "
            "algo.state_only learns from them. Add 'next_observations', or the episodes' ends."
        )
    context.warn(
        *about_episodes(e, context.limit), *(about_bounds(recording, task) if task else ())
    )
    return recording
