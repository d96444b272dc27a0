"""The third stage, the training loop: advance, and in between examine, log and checkpoint."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from runner.algos.base import Algorithm
from runner.config.schema import RunConfig
from runner.devices.generators import generator_states, restore_generators
from runner.devices.transfer import to_floats
from runner.envs.episodic import Stream
from runner.envs.pool import EnvPool
from runner.envs.windowed import WindowedPool
from runner.errors import EnvironmentFailure, InputError, NotFiniteError
from runner.evaluation.budget import training_steps
from runner.evaluation.judge import Judge
from runner.evaluation.selection import Candidate
from runner.migrations.checkpoints import upgraded
from runner.policy.policy_file import describe_policy
from runner.policy.vision import EncodedPool
from runner.runs.checkpoints import Checkpoints
from runner.runs.disk import recording
from runner.runs.folder import RunFolder
from runner.runs.metrics import MetricsFile
from runner.system.signals import Hung, Interrupted, StopRequest
from runner.training.callbacks import Callbacks
from runner.training.examiner import Examiner, Figures, Position, check_finite, crossed
from runner.training.progress import RunProgress

log = logging.getLogger(__name__)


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
        self._config, self._stop, self._callbacks = config, stop, callbacks
        self._folder, self._checkpoints = folder, Checkpoints(folder.checkpoints)
        self._seed_path = config.seed or 0, Stream.TRAINING
        self._saved_at, self._resumed_at = 0, -1
        self._total, every = training_steps(config), config.checkpoint.every
        self._save_every = math.ceil(self._total / 10) if every is None else every
        self._robot = config.env.robot and algorithm.step_unit == "environment"
        task = algorithm.setup.task
        envs.limits = task.limits
        envs = WindowedPool(envs, task.window) if task.window else envs
        self._envs = EncodedPool(envs, vision) if (vision := algorithm.policy.io.vision) else envs
        self.examiner = Examiner(config, algorithm, self._envs, judge, self.position)

    def start(self, seconds: float) -> None:
        """`seconds` were spent on choosing how to clone."""
        self.position.seconds = seconds
        self._envs.start(*self._seed_path)

    def restore(self, state: dict[str, Any], same_evaluation: bool, same_demos: bool) -> None:
        try:
            state = upgraded(state, self.algorithm)
            self.algorithm.load_state_dict(state["algorithm"])
        except KeyError as lacking:
            raise InputError(
                f"The checkpoint in {self._folder.checkpoints} holds no state for {lacking}, so it "
                "is not one of this run. Restore the run's own from a copy, or start a new run."
            ) from None
        vars(self.position).update(state["position"])
        self._saved_at = self._resumed_at = self.algorithm.steps
        if not self._envs.restore(state["envs"], *self._seed_path):
            log.warning(
                "The environment cannot be restored exactly, so it starts a new episode and this "
                "run will differ from an unbroken one. For an exact resume, an episode must "
                "depend only on the seed given to reset(), the actions and the environment's "
                "state_dict(). A batched simulator needs state_dict() and load_state_dict()."
            )
        self.examiner.load_state_dict(state, same_evaluation, same_demos)
        self._close_abandoned()
        restore_generators(state["generators"], self.algorithm.device)

    def rewind_folder(self) -> None:
        """Forget what was written after the point that training goes on from."""
        self._checkpoints.drop_after(self.algorithm.steps)
        self._metrics = MetricsFile(self._folder.metrics_file, self.position.logged_at)

    def train(self, progress: RunProgress) -> Candidate:
        """Until its steps are used up, or a callback ends it. It gives the policy to save.

        A signal, or a failure of the environment, is raised after a checkpoint.
        """
        if self._resumed_at < 0:  # a run that is stopped here starts over
            with self._timed():
                self.algorithm.start(self._stop.check)
            self.examiner.begin()
        try:
            while not self._report(progress):
                if crossed(self.algorithm.steps, self._saved_at, self._save_every):
                    self._save()
                with self._timed():
                    self._advance()
            chosen = self.examiner.choose()[0]
        except (Interrupted, EnvironmentFailure) as error:
            self._save(ask_envs=not isinstance(error, Hung | EnvironmentFailure))
            raise
        self._save()
        return chosen

    def _advance(self) -> None:
        """Train until something else is due."""
        algorithm, examiner = self.algorithm, self.examiner
        intervals = self._config.log.every, self._save_every, *examiner.intervals
        until = min((algorithm.steps // n + 1) * n for n in intervals if n)
        waiting = examiner.is_waiting
        if self._envs.plain.is_lost:
            self._envs.abandon()
            self._close_abandoned()
        while not self._is_over:
            self._stop.check()
            rate_factor = self._config.learner.rate_factor(algorithm.steps, self._total)
            drawn = algorithm.generator.get_state()
            try:
                algorithm.advance(examiner.trials, rate_factor)
                if self._robot and not self._pauses(rate_factor):
                    continue
            except NotFiniteError:
                self._read_losses()  # a loss that went first is the better thing to name
                raise
            except (Hung, EnvironmentFailure) as error:
                algorithm.generator.set_state(drawn)  # a resume takes this step again,
                if isinstance(error, Hung) or algorithm.steps == self._resumed_at:
                    self._envs.abandon()  # but not if it would end in the same way
                raise
            if algorithm.steps >= until or (waiting and all(self._envs.beginning)):
                return

    def _pauses(self, rate_factor: float) -> bool:
        """Whether a robot is between episodes, where it can wait while the learner catches up.

        A rollout that is full cannot wait, so it ends the episode.
        """
        learner = self.algorithm.learner
        if self._is_over or (learner.on_policy and learner.owed):
            self._envs.plain.note_state()
            self._envs.abandon()
            self._close_abandoned()
        if paused := all(self._envs.beginning):
            self.algorithm.catch_up(rate_factor)
        return paused

    def _close_abandoned(self) -> None:
        self.algorithm.learner.cut(np.array(self._envs.beginning))
        self.examiner.trials.drop_abandoned()

    @property
    def _is_over(self) -> bool:
        return self.algorithm.steps >= self._total or (self._robot and self.judge.budget.is_spent)

    def _report(self, progress: RunProgress) -> bool:
        """Examine and log, if either is due. True if the run ends here."""
        position, step, finished = self.position, self.algorithm.steps, self._is_over
        if self._robot:  # a checkpoint in mid-episode leaves updates owed
            self.algorithm.catch_up(self._config.learner.rate_factor(step, self._total))
        if finished and position.evaluated_at == step:
            return True
        figures = self.examiner.last_figures() if finished else self.examiner.interim_figures()
        if not (finished or figures or crossed(step, position.logged_at, self._config.log.every)):
            return False
        with self._timed():
            self._read_losses()
        if self._callbacks.ask_to_stop(self._row(figures)) and not finished:
            finished, figures = True, self.examiner.last_figures(figures)
        row = self._row(figures)
        with self._timed():
            with recording("the metrics", self._folder.path):
                if step == position.logged_at:  # a resume with other intervals: one line a step
                    self._metrics = MetricsFile(self._folder.metrics_file, step - 1)
                self._metrics.append(row)
            position.logged_at = step
            position.evaluated_at = step if figures or finished else position.evaluated_at
            progress.show_row(row)
        return finished

    def _row(self, figures: Figures) -> dict[str, float]:
        position, step = self.position, self.algorithm.steps
        row = {"step": step, "train_seconds": position.seconds, **position.losses}
        if step:
            row["time/steps_per_second"] = step / position.seconds
        if self.algorithm.step_unit == "environment":
            row["shaping_steps"] = self.examiner.shaping_steps()
        return row | {f"eval/{name}": value for name, value in figures.items()}

    def _save(self, ask_envs: bool = True) -> None:
        with self._timed():
            self._read_losses()
            self.examiner.check_weights()  # lest they displace sound ones
            policy = self.algorithm.learner.current()
            if ask_envs:
                self._envs.plain.note_state()
            if self._robot:  # which must not be sent an episode's actions again
                self._envs.abandon()
            shares, features = policy.io.shares_encoder, self.algorithm.setup.features.normaliser
            state = {
                "algorithm": self.algorithm.state_dict(),
                "normaliser": dict(policy.encoder.normaliser.state_dict()),
                "feature_normaliser": dict(features.state_dict()) if shares else None,
                "residual": (residual := policy.encoder.residual) and dict(residual.state_dict()),
                "policy": {
                    "description": describe_policy(policy),
                    "weights": policy.exported_weights(),
                },
                "reward": self.algorithm.learned_reward(),
                "envs": self._envs.state(),
                "generators": generator_states(self.algorithm.device),
                "position": asdict(self.position),
                **self.examiner.state_dict(),
            }
            with self._stop.saving(), recording("the metrics", self._folder.path):
                self._metrics.sync()
                self._checkpoints.save(self.algorithm.steps, state, self._config.checkpoint.keep)
            self._saved_at = self.algorithm.steps

    def _read_losses(self) -> None:
        losses = to_floats(self.algorithm.metrics())
        check_finite(losses, self.algorithm.steps)
        self.position.losses |= losses

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.position.seconds += time.perf_counter() - began
