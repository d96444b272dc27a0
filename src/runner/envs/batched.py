"""One batched simulator, whichever way it resets its copies. All its values become tensors.

Gymnasium has three autoreset modes. An episode's last observation is the step's own under
NEXT_STEP and DISABLED, and is in the `info` under SAME_STEP.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from torch import Tensor

from runner.devices.transfer import to_device, to_numpy
from runner.envs.factory import EnvFactory
from runner.envs.kept_state import KeptState
from runner.envs.spaces import WHOLE
from runner.envs.tally import Tally
from runner.envs.workers import guarded
from runner.errors import EnvironmentFailure, InputError
from runner.system.signals import may_hang

Parts = dict[str, Tensor]  # a batch of observations, by key

_FINAL_KEYS = ("final_obs", "final_observation")  # of Gymnasium and Isaac Lab, and of ManiSkill
_CPU = torch.device("cpu")


class Flags(NamedTuple):
    """(N,) each."""

    rewards: Any  # NaN where there is none
    terminated: Any
    ended: Any
    successes: Any  # 1, 0, or NaN
    finite: Any  # whether the observations are


class Answer(NamedTuple):
    successors: Parts  # what the actions led to
    flags: Flags  # as float tensors,
    host: Flags  # and as arrays, from a single read


class Simulator:
    """`current` is what to act on next, and `idle` marks the copies that will only reset."""

    user: object = None  # the series of episodes that it plays

    @may_hang
    def __init__(self, factory: EnvFactory, size: int, tally: Tally) -> None:
        self._env, self._tally = factory.batched(size), tally
        self.task, self.size = factory.task_of(self._env), int(self._env.num_envs)
        mode = getattr(self._env, "metadata", {}).get("autoreset_mode")
        self._mode = mode and AutoresetMode(mode)
        self._kept = KeptState(self._env)
        self.device, self.gives_tensors, self.gives_reward = _CPU, False, True
        space = self.task.observation_space
        self._spaces = dict(space.spaces) if isinstance(space, spaces.Dict) else {WHOLE: space}

    def reset(self, seed: int) -> None:
        first = self._call("reset", seed=seed)[0]
        part = next(iter(first.values())) if isinstance(first, Mapping) else first
        self.gives_tensors = isinstance(part, Tensor)
        self.device = part.device if self.gives_tensors else _CPU
        self.current = self._parts(first)
        self._set_idle(torch.zeros(self.size, dtype=torch.bool, device=self.device), None)
        self._count(0, self.size)

    def step(self, actions: Tensor) -> Answer:
        sent = actions.to(self.device, copy=True)
        answer = self._call("step", sent if self.gives_tensors else to_numpy(sent))
        idle = int(np.count_nonzero(self.idle_on_host))
        self._count(self.size - idle, idle)
        observations, rewards, terminated, truncated, info = answer
        self.current = successors = self._parts(observations)
        self.gives_reward = rewards is not None
        terminated = self._column(terminated).bool()
        ended = terminated | self._column(truncated).bool()
        final = next((info[key] for key in _FINAL_KEYS if key in info), None)
        successes = self._successes(info)
        if final is not None and self._mode in (None, AutoresetMode.SAME_STEP):
            successors = where(ended, self._finals(final), successors)
            successes = self._successes(info.get("final_info", info)).where(ended, successes)
        columns = self._column(rewards), terminated, ended, successes, self._finite(successors)
        table = torch.stack([column.to(columns[0].dtype) for column in columns])
        rewards, *marks, successes, finite = to_numpy(table)
        host = Flags(rewards.astype(float), marks[0] > 0, marks[1] > 0, successes, finite)
        self._after_ends(ended, host.ended, final is not None)
        return Answer(successors, Flags(*table.float()), host)

    def state(self) -> dict[str, Any] | None:
        """None unless it has a `state_dict`."""
        if not self._kept:
            return None
        return {"state_dicts": self._kept.read(), "current": self.current, "idle": self.idle}

    def load(self, state: Mapping[str, Any]) -> None:
        """After a reset."""
        self._kept.load(_moved(state["state_dicts"], self.device))
        self.current, idle = _moved(state["current"], self.device), state["idle"].to(self.device)
        self._set_idle(idle, to_numpy(idle))

    @may_hang
    def close(self) -> None:
        self._env.close()

    def _finite(self, parts: Parts) -> Tensor:
        """(N,) Only an infinity or a NaN is not 0 when multiplied by 0. `isfinite` is slower."""
        floats = (part for part in parts.values() if part.is_floating_point())
        zeros = torch.zeros(self.size, device=self.device)
        return sum(((0 * part).reshape(self.size, -1).sum(1) for part in floats), zeros) == 0

    def _after_ends(self, ended: Tensor, on_host: np.ndarray, has_finals: bool) -> None:
        count = int(np.count_nonzero(on_host))
        if self._mode == AutoresetMode.NEXT_STEP:
            self._set_idle(ended, on_host)
        elif count and self._mode == AutoresetMode.DISABLED:
            mask = ended if self.gives_tensors else on_host.copy()
            firsts = self._parts(self._call("reset", options={"reset_mask": mask})[0])
            self.current = where(ended, firsts, self.current)
        elif count and not has_finals:
            raise InputError(
                "An episode of the batched environment has ended, and its last observation is "
                'lost. Put that in info["final_obs"] (in Isaac Lab, set compute_final_obs=True). '
                'If the step itself returns it, set metadata["autoreset_mode"] to NEXT_STEP or '
                "DISABLED."
            )
        self._count(0, count * (self._mode != AutoresetMode.NEXT_STEP))

    def _set_idle(self, rows: Tensor, on_host: np.ndarray | None) -> None:
        self.idle = rows
        self.idle_on_host = np.zeros(self.size, bool) if on_host is None else on_host

    def _count(self, steps: int, resets: int) -> None:
        if steps or resets:
            self._tally.steps += steps
            self._tally.resets += resets
            self._tally.note()

    @may_hang
    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return guarded(getattr(self._env, method), *arguments, **keywords)
        except EnvironmentFailure:
            self.user = None
            raise

    def _tensor(self, values: Any) -> Tensor:
        """A copy, because simulators write every step into the same memory."""
        if isinstance(values, Tensor):
            return values.detach().to(self.device, copy=True)
        return to_device(np.array(values), self.device)

    def _column(self, values: Any) -> Tensor:
        if values is None:
            return torch.full((self.size,), math.nan, device=self.device)
        column = self._tensor(values).reshape(self.size)
        return column if column.is_floating_point() else column.float()

    def _parts(self, observations: Any) -> Parts:
        given = observations if isinstance(observations, Mapping) else {WHOLE: observations}
        wanted = {key: (self.size, *(space.shape or ())) for key, space in self._spaces.items()}
        if (found := {key: tuple(np.shape(part)) for key, part in given.items()}) != wanted:
            raise InputError(
                f"The batched environment's observations have the shapes {found}, and its spaces "
                f"promise {wanted}. Correct single_observation_space or the observations."
            )
        return {key: self._tensor(given[key]) for key in wanted}

    def _finals(self, final: Any) -> Parts:
        """Gymnasium gives one object for each copy, which is None unless that has ended."""
        if not (isinstance(final, np.ndarray) and final.dtype == object):
            return self._parts(final)
        parts = {key: part.clone() for key, part in self.current.items()}
        for row, each in ((row, each) for row, each in enumerate(final) if each is not None):
            for key, part in parts.items():
                part[row] = self._tensor(each[key] if key else each)
        return parts

    def _successes(self, info: Any) -> Tensor:
        """Gymnasium marks the copies that have a key under that key with an underscore."""
        names = ("is_success", "success") if isinstance(info, Mapping) else ()
        key = next((name for name in names if name in info), None)
        flags = self._column(key and info[key]).float()
        given = key and info.get(f"_{key}")
        return flags if given is None else flags.masked_fill(self._column(given) == 0, math.nan)


def where(rows: Tensor, these: Parts, others: Parts) -> Parts:
    return {
        key: torch.where(rows.view(-1, *[1] * (part.dim() - 1)), these[key], part)
        for key, part in others.items()
    }


def _moved(value: Any, device: torch.device) -> Any:
    """A checkpoint's tensors are on the CPU. A generator's state, which is bytes, belongs there."""
    if isinstance(value, Mapping):
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_moved(item, device) for item in value)
    if not isinstance(value, Tensor):
        return value
    return value.to(_CPU if value.dtype == torch.uint8 and value.dim() == 1 else device, copy=True)
