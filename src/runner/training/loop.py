"""The third stage, the training loop: advance, and in between log, evaluate and checkpoint."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from runner.algos.base import Algorithm
from runner.config.schema import RunConfig
from runner.devices.generators import generator_states, restore_generators
from runner.devices.transfer import to_floats
from runner.envs.episodic import Stream
from runner.envs.pool import EnvPool
from runner.envs.windowed import WindowedPool
from runner.errors import InputError, NotFiniteError
from runner.evaluation.judge import Judge
from runner.evaluation.selection import Candidate
from runner.migrations.checkpoints import upgraded
from runner.policy.policy_file import describe_policy
from runner.runs.checkpoints import Checkpoints
from runner.runs.disk import recording
from runner.runs.folder import RunFolder
from runner.runs.metrics import MetricsFile
from runner.system.signals import Hung, Interrupted, StopRequest
from runner.training.callbacks import Callbacks
from runner.training.progress import RunProgress

log = logging.getLogger(__name__)

_LEAST_BETWEEN_CANDIDATES = 500  # steps, so that a trial run is not spent on selection


@dataclass
class Position:
    """How far the loop has come, beyond what the algorithm knows."""

    seconds: float = 0.0  # of training, without start-up and evaluation
    logged_at: int = -1
    evaluated_at: int = -1
    losses: dict[str, float] = field(default_factory=dict)  # of the latest updates
    cloned_start: dict[str, float] | None = None  # or those of the policy in init_from


class Trainer:
    def __init__(
        self,
        config: RunConfig,
        algorithm: Algorithm,
        envs: EnvPool,
        judge: Judge,
        folder: RunFolder,
        stop: StopRequest,
        callbacks: Callbacks,
    ) -> None:
        self.algorithm, self.judge, self.position = algorithm, judge, Position()
        self._config, self._stop, window = config, stop, algorithm.setup.task.window
        self._envs = WindowedPool(envs, window) if window else envs
        self._folder, self._checkpoints = folder, Checkpoints(folder.checkpoints)
        self._device = algorithm.device
        self._callbacks, self._saved_at, self._is_new = callbacks, 0, True
        self._seed_path = config.seed or 0, Stream.TRAINING
        self._one_instance = judge.pool is envs
        # The environments' state when it was last asked for, and whether they have since been
        # taken from training: by an evaluation on the one instance, or by a hang.
        self._env_states: list[dict[str, Any]] = []
        self._envs_away = False
        tenth = math.ceil(config.total_steps / 10)
        self._eval_every = tenth if config.eval.every is None else config.eval.every
        self._save_every = tenth if config.checkpoint.every is None else config.checkpoint.every
        candidates = config.policy.every or max(tenth, _LEAST_BETWEEN_CANDIDATES)
        self._select_every = candidates if judge.selector else 0

    def start(self, seconds: float) -> None:
        """`seconds` were spent on choosing how to clone."""
        self.position.seconds = seconds
        self._envs.start(*self._seed_path)
        self._env_states = self._envs.state()

    def restore(self, state: dict[str, Any], same_evaluation: bool) -> None:
        try:
            state = upgraded(state, self.algorithm)
            self.algorithm.load_state_dict(state["algorithm"])
        except KeyError as lacking:
            raise InputError(
                f"The checkpoint in {self._folder.checkpoints} holds no state for {lacking}, so it "
                "is not one of this run. Restore the run's own from a copy, or start a new run."
            ) from None
        self.position, self._is_new = Position(**state["position"]), False
        if not same_evaluation:  # if the run ends at this step, its last evaluation is made again
            self.position.evaluated_at = min(self.position.evaluated_at, self.algorithm.steps - 1)
        if self.judge.selector:
            self.judge.selector.load_state_dict(state["selector"], like=self.algorithm.policy)
            if self.judge.selector.start and not same_evaluation:
                self.position.cloned_start = None
        self._saved_at, self._env_states = self.algorithm.steps, state["envs"]
        if not self._envs.restore(self._env_states, *self._seed_path):
            log.warning(
                "The environment cannot be restored exactly, so it starts a new episode and this "
                "run will differ from an unbroken one. For an exact resume, an episode must "
                "depend only on the seed given to reset(), the actions and the environment's "
                "state_dict()."
            )
        restore_generators(state["generators"], self._device)

    def rewind_folder(self) -> None:
        """Forget what was written after the point that training goes on from."""
        self._checkpoints.drop_after(self.algorithm.steps)
        self._metrics = MetricsFile(self._folder.metrics_file, self.position.logged_at)

    def train(self, progress: RunProgress) -> None:
        """Until `total_steps`, or a callback. A signal raises Interrupted, after a checkpoint."""
        if self._is_new:
            self._prepare()
        try:
            while not self._report(progress):
                if self._selection_due and self._may_play:
                    self._consider()
                if self._crossed(self._saved_at, self._save_every):
                    self._save()
                self._advance()
            self._consider()
        except Interrupted:
            self._save()
            raise
        self._save()

    def _prepare(self) -> None:
        """Any cloned start, and the start's figures. A run that is stopped here starts over."""
        with self._timed():
            self.algorithm.start(self._stop.check)
        if self.algorithm.learner.starts_skilled:
            self._lend_envs()
            self.position.cloned_start = self.judge.measure(self.candidate(), in_full=True)

    def _advance(self) -> None:
        """Train until something else is due."""
        algorithm, total = self.algorithm, self._config.total_steps
        intervals = self._config.log.every, self._eval_every, self._save_every, self._select_every
        until = min(total, *((algorithm.steps // n + 1) * n for n in intervals if n))
        waiting = self._crossed(self.position.evaluated_at, self._eval_every) or self._selection_due
        if self._envs_away:
            self._envs.restore(self._env_states, *self._seed_path)
            self._envs_away = False
        with self._timed():
            while algorithm.steps < until:
                self._stop.check()
                rate_factor = self._config.learner.rate_factor(algorithm.steps, total)
                try:
                    algorithm.advance(self._envs, rate_factor)
                except NotFiniteError:
                    self._read_losses()  # a loss that went first is the better thing to name
                    raise
                except Hung:
                    self._env_states = [state | {"actions": None} for state in self._env_states]
                    self._envs_away = True
                    raise
                if waiting and self._envs.just_reset:
                    return

    def _report(self, progress: RunProgress) -> bool:
        """Log and evaluate, if either is due. True if the run ends here."""
        position, step = self.position, self.algorithm.steps
        finished = step >= self._config.total_steps
        evaluating = (
            self._may_play and self._crossed(position.evaluated_at, self._eval_every)
        ) or (finished and position.evaluated_at != step)
        if not evaluating and not self._crossed(position.logged_at, self._config.log.every):
            return finished
        with self._timed():
            self._read_losses()
        line = {"step": step, "train_seconds": position.seconds, **position.losses}
        if step:
            line["time/steps_per_second"] = step / position.seconds
        if evaluating:
            line |= self._evaluate(finished)
        if self._callbacks.ask_to_stop(line):
            finished = True
            if not evaluating:
                line |= self._evaluate(finished)
        with self._timed():
            with recording("the metrics", self._folder.path):
                if step == position.logged_at:  # a resume with other intervals: one line a step
                    self._metrics = MetricsFile(self._folder.metrics_file, step - 1)
                self._metrics.append(line)
            position.logged_at = step
            progress.show_row(line)
        return finished

    def _evaluate(self, finished: bool) -> dict[str, float]:
        """Of the policy as it is now, whichever is saved in the end."""
        step = self.algorithm.steps
        self._lend_envs()
        known = None if step else self.position.cloned_start
        figures = known or self.judge.measure(
            self.candidate(), finished and not self.judge.selector
        )
        self.position.evaluated_at = step
        return {f"eval/{name}": value for name, value in figures.items()}

    def start_figures(self) -> dict[str, float] | None:
        """Measured again if a resume has changed how policies are evaluated."""
        selector, known = self.judge.selector, self.position.cloned_start
        if known is None and selector and selector.start:
            return self.judge.measure(selector.start, in_full=True)
        return known

    def candidate(self) -> Candidate:
        """The policy as it would be saved now."""
        return Candidate(self.algorithm.steps, self.algorithm.learner.snapshot())

    def _consider(self) -> None:
        step, selector = self.algorithm.steps, self.judge.selector
        if selector:
            self._lend_envs()
        if selector and selector.considered_at != step:
            selector.consider(self.candidate(), not step and self.algorithm.learner.starts_skilled)

    @property
    def _selection_due(self) -> bool:
        selector = self.judge.selector
        return selector is not None and self._crossed(selector.considered_at, self._select_every)

    @property
    def _may_play(self) -> bool:
        """A single instance is taken from training only between its episodes."""
        return not self._one_instance or self._envs.just_reset

    def _lend_envs(self) -> None:
        """Before a policy plays."""
        self._check_weights()
        if self._one_instance:
            self._note_envs()
            self._envs_away = True

    def _save(self) -> None:
        with self._timed():
            self._read_losses()
            self._check_weights()  # a broken state must not displace a sound one
            self._note_envs()
            policy = self.algorithm.learner.snapshot()
            state = {
                "algorithm": self.algorithm.state_dict(),
                "normaliser": dict(policy.encoder.normaliser.state_dict()),
                "policy": {
                    "description": describe_policy(policy),
                    "weights": policy.exported_weights(),
                },
                "reward": self.algorithm.learned_reward(),
                "envs": self._env_states,
                "generators": generator_states(self._device),
                "position": asdict(self.position),
                "selector": self.judge.selector and self.judge.selector.state_dict(),
            }
            with self._stop.saving(), recording("the metrics", self._folder.path):
                self._metrics.sync()
                self._checkpoints.save(self.algorithm.steps, state, self._config.checkpoint.keep)
            self._saved_at = self.algorithm.steps

    def _note_envs(self) -> None:
        if not self._envs_away:
            self._env_states = self._envs.state()

    def _read_losses(self) -> None:
        losses = to_floats(self.algorithm.metrics())
        self._check_finite(losses)
        self.position.losses |= losses

    def _check_weights(self) -> None:
        weights = self.algorithm.weights() | self.algorithm.policy.weights()
        peaks = {f"The tensor {name}": w.float().abs().max() for name, w in weights.items()}
        self._check_finite(to_floats(peaks))

    def _check_finite(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise NotFiniteError(name, self.algorithm.steps)

    def _crossed(self, last: int, every: int) -> bool:
        return every > 0 and self.algorithm.steps // every > last // every

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.position.seconds += time.perf_counter() - began
