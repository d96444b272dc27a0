"""When a run's policies play: as candidates, for the learning curve, and at the end."""

import math
from dataclasses import dataclass, field
from typing import Any

from runner.algos.base import Algorithm
from runner.config.schema import RunConfig
from runner.devices.transfer import to_floats
from runner.envs.pool import EnvPool
from runner.errors import NotFiniteError
from runner.evaluation import budget
from runner.evaluation.episodes import Episodes
from runner.evaluation.judge import Judge
from runner.evaluation.selection import Candidate
from runner.evaluation.trials import Trials

Figures = dict[str, float]


@dataclass
class Position:
    """How far the loop has come, beyond what the algorithm knows."""

    seconds: float = 0.0  # of training, without start-up and evaluation
    logged_at: int = -1
    evaluated_at: int = -1
    drawn_at: int = -1  # when the candidates' episodes were last made a point of the curve
    losses: dict[str, float] = field(default_factory=dict)  # of the latest updates
    cloned_start: Figures | None = None  # or those of the policy in init_from


def crossed(step: int, last: int, every: int | None) -> bool:
    return bool(every and step // every > last // every)


def check_finite(values: dict[str, float], step: int) -> None:
    for name, value in values.items():
        if not math.isfinite(value):
            raise NotFiniteError(name, step)


class Examiner:
    """Training acts in `trials`. On a single instance, other play waits for an episode's end."""

    def __init__(
        self,
        config: RunConfig,
        algorithm: Algorithm,
        envs: EnvPool,
        judge: Judge,
        position: Position,
    ) -> None:
        self._config, self._algorithm, self._envs = config, algorithm, envs
        self._judge, self._selector, self._position = judge, judge.selector, position
        self._tenth = math.ceil(budget.training_steps(config) / 10)
        self._select_every = budget.candidates_every(config)
        self.intervals = config.eval.every, self._tenth, self._select_every
        learner = algorithm.learner
        apart = learner.on_policy or learner.objective.offline or config.env.vector
        share = 0 if apart else config.policy.share
        hooks = judge.new_tape, self._nominate, self._note
        self.trials = Trials(envs, share, judge.budget.episode, *hooks)
        self._apart = bool(config.policy.episodes or not share)  # whether candidates play apart
        # The episodes of a batched simulator never all end together, so nothing waits for that.
        self._one_instance = config.env.instances == 1 and not config.env.vector
        if config.env.instances == 1:
            judge.before_playing = envs.plain.note_state

    def candidate(self) -> Candidate:
        """The policy as it would be saved now."""
        self.check_weights()
        return Candidate(self._algorithm.steps, self._algorithm.learner.snapshot())

    def check_weights(self) -> None:
        algorithm = self._algorithm
        weights = algorithm.weights() | algorithm.policy.weights()
        peaks = {f"The tensor {name}": w.float().abs().max() for name, w in weights.items()}
        check_finite(to_floats(peaks), algorithm.steps)

    def begin(self) -> None:
        if self._selector and self._algorithm.learner.starts_skilled:
            self._selector.start = self.candidate()

    @property
    def is_waiting(self) -> bool:
        """For an episode of training to end."""
        return self._one_instance and (self._evaluation_due or self._selection_due)

    def interim_figures(self) -> Figures:
        """A point of the curve, if one is due. Only eval.every has episodes played for it."""
        position, judge, step = self._position, self._judge, self._algorithm.steps
        if not step and self._algorithm.learner.starts_skilled and position.cloned_start is None:
            position.cloned_start = judge.figures(judge.play_in_full(self.candidate()))
        may_play = not self._one_instance or all(self._envs.beginning)
        if self._selector and self._selection_due and may_play:
            self.trials.recent += self._selector.consider(self.candidate())
        played, every = Episodes(), self._config.eval.every
        if crossed(step, position.drawn_at, self._tenth):
            played, self.trials.recent, position.drawn_at = self.trials.recent, played, step
        if not step and position.evaluated_at < 0 and position.cloned_start and every != 0:
            return position.cloned_start
        if every is None:
            return judge.figures(played)
        return judge.measure(self.candidate()) if self._evaluation_due and may_play else {}

    def last_figures(self, interim: Figures | None = None) -> Figures:
        """Of the policy as it is now, whichever is saved. `interim` are any of this step."""
        judge, (chosen, in_the_final) = self._judge, self.choose()
        if chosen.step == self._algorithm.steps:
            return judge.figures(judge.play_in_full(chosen, is_saved=True) or in_the_final)
        if self._config.eval.every:
            return interim or judge.measure(self.candidate())
        return judge.figures(in_the_final) or interim or {}

    def start_figures(self) -> Figures | None:
        """Measured again if a resume has changed how policies are evaluated."""
        known = self._position.cloned_start
        if known is None and self._selector and self._selector.start:
            return self._judge.figures(self._judge.play_in_full(self._selector.start))
        return known

    def choose(self) -> tuple[Candidate, Episodes]:
        """The policy to save, and the episodes that the last one played for that."""
        if not self._selector:
            return self.candidate(), Episodes()
        return self._selector.choose(
            self.candidate(), [] if self._apart else self.trials.unjudged()
        )

    def shaping_steps(self) -> int:
        """All that the policy owes something to: training, the probe and selection."""
        step, probed = self._algorithm.steps, self._algorithm.setup.task.probe is not None
        chosen = self._selector.steps(step) if self._selector else 0
        return step + probed * self._config.env.probe_steps + chosen

    def state_dict(self) -> dict[str, Any]:
        selector = self._selector and self._selector.state_dict()
        return {"selector": selector, "trials": self.trials.state_dict()}

    def load_state_dict(
        self, state: dict[str, Any], same_evaluation: bool, same_demos: bool
    ) -> None:
        """After the environments are restored."""
        position, selector, like = self._position, self._selector, self._algorithm.policy
        if not same_evaluation:  # if the run ends at this step, its last evaluation is made again
            position.evaluated_at = min(position.evaluated_at, self._algorithm.steps - 1)
        if selector:
            selector.load_state_dict(state["selector"], like)
            if selector.start and not same_evaluation:
                position.cloned_start = None
            if not same_demos:
                selector.forget()
        if state["trials"] and same_demos:
            self.trials.load_state_dict(state["trials"], like)
        else:
            self.trials.begin_anew()

    def _nominate(self, latest: int | None) -> Candidate | None:
        """A policy that has not been trained at all is no candidate."""
        algorithm = self._algorithm
        is_trained = algorithm.learner.starts_skilled or algorithm.steps > algorithm.first_update
        is_due = latest is None or crossed(algorithm.steps, latest, self._select_every)
        return self.candidate() if is_trained and is_due else None

    def _note(self, candidate: Candidate, played: Episodes) -> None:
        if self._selector and not self._apart:
            self._selector.note(candidate, played)

    @property
    def _evaluation_due(self) -> bool:
        settings, last = self._config.eval, self._position.evaluated_at
        return bool(settings.episodes) and crossed(self._algorithm.steps, last, settings.every)

    @property
    def _selection_due(self) -> bool:
        if not (self._selector and self._apart):
            return False
        return crossed(self._algorithm.steps, self._selector.considered_at, self._select_every)
