"""The checks of one algorithm and learner. Each is made of ordinary runs, and raises to fail."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from runner.config.schema import RunConfig, flatten
from runner.devices.placement import named_tensors
from runner.diagnostics.draws import DrawnOnCpu
from runner.errors import RunError
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from runner.runs.record import Result
from runner.system.signals import StopRequest
from runner.training import experiment
from runner.training.callbacks import Callback

# Each setting applies to the algorithms and learners that have it.
_BRIEF = {
    **{"eval.every": 0, "eval.episodes": 1, "eval.random_return": -100, "checkpoint.every": 0},
    **{"env.probe_steps": 16, "demos.episodes": 2, "tracking.enabled": False},
    **{"algo.expert": f"{__name__}.brake", "algo.bc_start_steps": 80},
    **{"learner.clone_search": False, "learner.cuda_graph": False},
}
_SMALL = {
    **{"total_steps": 80, "log.every": 8, "determinism": "strict", "env.n_envs": 2},
    **{"learner.net_arch": [16, 16], "learner.batch_size": 16, "learner.lr_decay": 0.5},
    **{"learner.learning_starts": 16, "learner.train_freq": 4, "learner.gradient_steps": 2},
    **{"algo.discriminator.updates": 1, "algo.discriminator.batch_size": 16},
}
_SMALL_ROLLOUT = {"learner.n_steps": 8, "learner.n_epochs": 2}
_HALF_WAY, _UPDATED = 40, 48  # steps; every learner updates between the two

# A device's update may differ from the CPU's by this share of the update, and of the weights.
_TOLERANCE, _ROUNDING = 0.02, 2e-6
_TIMED_SECONDS = 0.5


class Examination:
    def __init__(self, config: RunConfig, device: str, scratch: Path, stop: StopRequest) -> None:
        self._device, self._scratch, self._stop = device, scratch, stop
        self._launch = partial(experiment.Launch, stop, progress_bar=False)
        self._settings = flatten(config.model_dump())
        self._rollouts = "learner.n_epochs" in self._settings
        self._usual = self._with(config, _BRIEF).changed({"env.kwargs.max_episode_steps": 12})
        self._small = self._with(self._usual, _SMALL | (_SMALL_ROLLOUT if self._rollouts else {}))
        self.has_graphs = device.startswith("cuda")

    def checks(self) -> dict[str, Callable[[], None] | None]:
        """None for those that do not apply to this device."""
        elsewhere = self._device != "cpu"
        return {
            "placement": self._placement,
            "update": self._update if elsewhere else None,
            "repeat": self._repeat,
            "resume": self._resume,
            "to_cpu": self._to_cpu if elsewhere else None,
            "graphs": self._graphs if self.has_graphs else None,
        }

    def steps_per_second(self, device: str, changes: Mapping[str, Any] = {}) -> float:
        """With the usual networks and batches, after a first round of updates."""
        every = 32
        if self._rollouts:
            every = self._settings["learner.n_steps"] * self._settings["env.n_envs"]
        rows: list[tuple[float, float]] = []

        def watch(row: dict[str, float]) -> bool:
            if any(key.startswith("train/") for key in row):
                rows.append((row["step"], row["train_seconds"]))
            return not rows or rows[-1][1] - rows[0][1] < _TIMED_SECONDS

        timed = {"device": device, "log.every": every, "learner.learning_starts": 16, **changes}
        if device == "simulated" and self._rollouts:  # where a usual round takes many seconds
            timed |= {"learner.n_steps": 16, "log.every": 16 * self._settings["env.n_envs"]}
        self._start(self._with(self._usual, timed), watch)
        (first, began), (last, ended) = rows[0], rows[-1]
        return (last - first) / (ended - began)

    def _placement(self) -> None:
        """A run checks its tensors before the first step, and a stray one fails it later."""
        if (used := _result(self._whole).device) != self._device:
            raise RunError(f"The run was on {used}.")

    def _update(self) -> None:
        config = self._small.changed({"device": "cpu", "learner.fast": False})
        before = self._start(config, _until(_HALF_WAY))
        with DrawnOnCpu():
            after = [self._go_on(before, each, _until(_UPDATED)) for each in ("cpu", self._device)]
        _check_same_update(*map(_learned, (before, *after)))

    def _repeat(self) -> None:
        self._check_as_whole(self._on_device(), "A second run")

    def _resume(self) -> None:
        self._check_as_whole(self._go_on(self._half, self._device), "A resumed run")

    def _to_cpu(self) -> None:
        steps: list[float] = []
        self._go_on(self._half, "cpu", lambda row: steps.append(row["step"]))
        if steps[0] != _UPDATED:
            raise RunError(f"The CPU did not go on from the checkpoint of step {_HALF_WAY}.")

    def _graphs(self) -> None:
        graphed = self._on_device({"learner.cuda_graph": True})
        if not _result(graphed).cuda_graphs:
            raise RunError("learner.cuda_graph=true replayed no CUDA graph.")
        self._check_as_whole(graphed, "A run with CUDA graphs")

    @cached_property
    def _whole(self) -> RunFolder:
        return self._on_device()

    @cached_property
    def _half(self) -> RunFolder:
        return self._start(self._small.changed({"device": self._device}), _until(_HALF_WAY))

    def _check_as_whole(self, folder: RunFolder, what: str) -> None:
        if _result(folder).weights_sha256 != _result(self._whole).weights_sha256:
            raise RunError(f"{what} ends with other weights than the first, under strict.")

    def _on_device(self, changes: Mapping[str, Any] = {}) -> RunFolder:
        return self._start(self._small.changed({"device": self._device, **changes}))

    def _start(self, config: RunConfig, *callbacks: Callback) -> RunFolder:
        folder = RunFolder(tempfile.mkdtemp(dir=self._scratch))
        self._check_finished(experiment.start(config, folder, self._launch(callbacks=callbacks)))
        return folder

    def _go_on(self, source: RunFolder, device: str, *callbacks: Callback) -> RunFolder:
        copy = tempfile.mkdtemp(dir=self._scratch)
        folder = RunFolder(shutil.copytree(source.path, copy, dirs_exist_ok=True))
        self._check_finished(
            experiment.resume(folder, {"device": device}, self._launch(callbacks=callbacks))
        )
        return folder

    def _check_finished(self, result: Result) -> None:
        self._stop.check()
        if result.status != "finished":
            raise RunError(result.error)

    def _with(self, config: RunConfig, changes: Mapping[str, Any]) -> RunConfig:
        return config.changed({key: changes[key] for key in changes if key in self._settings})


def brake(observation: Any) -> list[float]:
    """An expert for Pendulum, for an algorithm that asks one. It need not be a good one."""
    return [-float(observation[2]) / 4]


def _until(step: int) -> Callback:
    return lambda row: row["step"] < step


def _result(folder: RunFolder) -> Result:
    result = folder.read_result()
    assert result is not None
    return result


def _learned(folder: RunFolder) -> dict[str, torch.Tensor]:
    """A checkpoint's networks and optimisers, each as one vector."""
    state = Checkpoints(folder.checkpoints).load_latest()
    assert state is not None
    parts = defaultdict(list)
    for name, tensor in named_tensors(state["algorithm"]):
        parts[".".join(name.split(".")[:3])].append(tensor.flatten().double())
    return {name: torch.cat(tensors) for name, tensors in parts.items()}


def _check_same_update(*states: dict[str, torch.Tensor]) -> None:
    before, on_cpu, on_device = states
    changed = False
    for name, expected in on_cpu.items():
        if name not in before or before[name].shape != expected.shape:  # a buffer that has grown
            continue
        change, error = (expected - before[name]).norm(), (expected - on_device[name]).norm()
        changed |= name.startswith("learner.policy") and bool(change)
        if not error <= _TOLERANCE * change + _ROUNDING * expected.norm():
            raise RunError(
                f"An update changes {name} by {change:.3g} on the CPU, and this device's result "
                f"is {error:.3g} away from that."
            )
    if not changed:
        raise RunError("The policy was not updated, so there is nothing to compare.")
