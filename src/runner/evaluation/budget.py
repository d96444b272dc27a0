"""How a run's steps in the environment are shared out."""

import math
from dataclasses import dataclass

from runner.config.registry import plugin_class
from runner.config.schema import RunConfig
from runner.envs.instances import WIDTH
from runner.envs.tally import Tally

_SELECTION = 1 / 4  # of total_steps, and besides them
# On a robot, these are parts of total_steps. One evaluation is the start's, and one the last.
_ROBOT_SELECTION, _ROBOT_EVALUATION = 1 / 10, 1 / 10
_LEAST_BETWEEN_CANDIDATES = 500  # steps, so that a trial run is not spent on selection
LONGEST_TRIAL = 10_000  # steps of an episode that selection plays
MOST_FINAL_EPISODES = 20  # of one finalist
FINALISTS = 3


def acts(config: RunConfig) -> bool:
    """False if total_steps are known to be gradient steps."""
    return bool(plugin_class("algo", config.algo.target).step_unit == "environment")


def training_steps(config: RunConfig) -> int:
    if not (config.env.robot and acts(config)):
        return config.total_steps
    return max(1, round((1 - _ROBOT_SELECTION - 2 * _ROBOT_EVALUATION) * config.total_steps))


def selection_steps(config: RunConfig) -> float:
    """That may be spent on selection alone."""
    if config.policy.episodes:
        return math.inf
    return (_ROBOT_SELECTION if config.env.robot else _SELECTION) * config.total_steps


def candidates_every(config: RunConfig) -> int:
    tenth = math.ceil(training_steps(config) / 10)
    return config.policy.every or max(tenth, _LEAST_BETWEEN_CANDIDATES)


def final_episodes(config: RunConfig) -> int:
    """That a finalist plays at most."""
    if not (episodes := config.policy.episodes):
        return MOST_FINAL_EPISODES
    return max(2 * episodes, min(MOST_FINAL_EPISODES, 5 * episodes))


def most_steps(config: RunConfig, limit: int | None, done: int, copies: int) -> int:
    """Of training from step `done` on, of selection and of evaluation. `limit` is an episode's.

    A batched simulator plays up to `copies` episodes where one is asked for.
    """
    left, evaluation = max(0, config.total_steps - done), config.eval
    total = left + config.env.n_envs * config.policy.chunk - 1 if acts(config) else 0
    if config.policy.select != "last" and (episodes := config.policy.episodes):
        episodes = (episodes + copies - 1) * (2 + left // candidates_every(config))
        episodes += FINALISTS * (final_episodes(config) + 2 * (copies - 1))
        total += episodes * min(limit or LONGEST_TRIAL, LONGEST_TRIAL)
    elif config.policy.select != "last":
        total += int(selection_steps(config))
    in_full = 1 + (acts(config) or bool(config.init_from)) + (evaluation.random_return is None)
    interim = 2 + left // evaluation.every if evaluation.every and evaluation.episodes else 0
    episodes = in_full * evaluation.episodes + (config.policy.select == "success")  # a first look
    episodes += interim * (evaluation.interim_episodes or evaluation.episodes)
    episodes += (in_full + interim + 1) * (copies - 1)
    return total + episodes * min(
        limit or evaluation.max_episode_steps, evaluation.max_episode_steps
    )


@dataclass(frozen=True)
class Budget:
    """On a robot, what is left of total_steps. Elsewhere there is no end to it."""

    config: RunConfig
    tally: Tally
    episode: int  # the most steps of one,
    copies: int = 1  # and how many are played where one is asked for

    @property
    def left(self) -> float:
        return self.config.total_steps - self.tally.steps if self.config.env.robot else math.inf

    @property
    def evaluation(self) -> float:
        """The steps of one. They are those of an episode at least, unless the run is tiny."""
        total = self.config.total_steps
        least = self.episode if 4 * self.episode <= total else 0
        return max(_ROBOT_EVALUATION * total, least) if self.config.env.robot else math.inf

    @property
    def spare(self) -> float:
        """What leaves enough for the last evaluation."""
        return self.left - self.evaluation if self.config.env.robot else math.inf

    @property
    def is_spent(self) -> bool:
        """Whether training must end, as it does early if a kill has made it repeat steps."""
        return self.spare < self.config.policy.chunk

    def episodes(self, wanted: int, steps: float) -> int:
        """As many as are sure to fit."""
        rounds = int(max(0, min(wanted, steps / (self.episode * self.copies))))
        return min(wanted, rounds * min(self.copies, WIDTH))
