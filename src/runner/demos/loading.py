"""From a path, or from arrays, to checked demonstrations."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from runner.config.schema import DemosConfig
from runner.demos.blocks import Block
from runner.demos.capacity import check_device, check_room
from runner.demos.demonstrations import Demonstrations
from runner.demos.formats.containers import find_blocks
from runner.demos.formats.detection import Source, find_sources
from runner.demos.interpret.compatibility import MisfitError, fit
from runner.demos.interpret.fields import parts_of
from runner.demos.interpret.recording import Recording, interpret
from runner.demos.interpret.warnings import about_episodes, about_fit
from runner.demos.names import Names
from runner.demos.selection import Episodes, select
from runner.envs.task import Task
from runner.errors import InputError

log = logging.getLogger(__name__)


def load(
    config: DemosConfig,
    task: Task,
    seed: int,
    *,
    need_actions: bool = True,
    device_bytes: int | None = None,
) -> Demonstrations:
    """Read `config.path` for `task`. `device_bytes` is the room on the device that trains."""
    where, names = str(config.path), Names(config.keys, task)
    sources, notes = find_sources(where, names)
    recordings = read_sources(sources, config, names, device_bytes)
    demos = _finish(recordings, where, notes, config, task, seed, need_actions)
    check_device(where, demos.nbytes, device_bytes)
    return demos


def from_arrays(
    data: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    config: DemosConfig,
    task: Task,
    seed: int,
    *,
    need_actions: bool = True,
) -> Demonstrations:
    """As `load`, from a dict of arrays or a list of episodes. The result may share their memory."""
    where, names = "The demonstration data", Names(config.keys, task)
    blocks = find_blocks(data if isinstance(data, Mapping) else list(data), where, names)
    return _finish(_interpret(blocks, config, names), where, [], config, task, seed, need_actions)


def read_sources(
    sources: list[Source], config: DemosConfig, names: Names, device_bytes: int | None = None
) -> Iterator[Recording]:
    """The recordings of the first `config.episodes`, once headers show that there is room."""
    check_room(sources, config, names, device_bytes)
    return _interpret((block for each in sources for block in each.blocks(names)), config, names)


def fit_all(
    recordings: Iterable[Recording], task: Task, need_actions: bool
) -> tuple[list[Recording], list[str]]:
    """The recordings in the layout of `task`, and warnings."""
    fitted, notes = [], []
    for recording in recordings:
        fitted.append(fit(recording, task, need_actions))
        if "actions" in recording.fields and "actions" not in fitted[-1].fields:
            notes = [f"its actions are not those of {task.name}, and are not used."]
    if not need_actions and not any(map(_has_pairs, fitted)):
        raise MisfitError(
            f"{fitted[0].where} has no next observations, nor episodes to take them from, and "
            "algo.state_only learns from them. Add 'next_observations', or 'terminals' and "
            "'timeouts'."
        )
    return fitted, notes


def _has_pairs(recording: Recording) -> bool:
    if parts_of(recording.fields, "next_observations"):
        return True
    boundaries = recording.boundaries
    return boundaries.known and (recording.has_finals or boundaries.lengths.max() > 1)


def _interpret(blocks: Iterable[Block], config: DemosConfig, names: Names) -> Iterator[Recording]:
    episodes = 0
    for block in blocks:
        recording = interpret(block, names)
        if config.episodes is not None and not recording.boundaries.known:
            raise InputError(
                f"{block.where} does not mark where its episodes end, so demos.episodes cannot "
                "choose among them. Add 'terminals' and 'timeouts', or set demos.episodes=null."
            )
        episodes += len(recording.boundaries.lengths)
        yield recording
        if config.episodes is not None and episodes >= config.episodes:
            return
    if config.episodes is not None:
        raise InputError(
            f"demos.episodes={config.episodes}, but {config.path or 'the data'} has only "
            f"{episodes}. Ask for {episodes} or fewer, or set demos.episodes=null for all."
        )


def _finish(
    recordings: Iterable[Recording],
    where: str,
    notes: list[str],
    config: DemosConfig,
    task: Task,
    seed: int,
    need_actions: bool,
) -> Demonstrations:
    fitted, unfit = fit_all(recordings, task, need_actions)
    episodes = Episodes.first(config.episodes, fitted)
    notes = [*notes, *unfit, *about_episodes(fitted, episodes), *about_fit(fitted, episodes, task)]
    for note in notes:
        log.warning("%s: %s", where, note)
    return select(fitted, episodes, config.subsample, seed, task)
