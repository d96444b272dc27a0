"""What a run finds out about the policies that training hands over, and which of them it saves."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runner.config.schema import RunConfig
from runner.demos import Demonstrations
from runner.envs.episodic import Stream
from runner.envs.instances import Instances
from runner.envs.rollouts import Actor, random_actor
from runner.envs.task import Task
from runner.errors import InputError
from runner.evaluation.budget import LONGEST_TRIAL, Budget, final_episodes
from runner.evaluation.distance import Reference
from runner.evaluation.episodes import Episodes, Tape, success_interval
from runner.evaluation.evaluator import Evaluator
from runner.evaluation.selection import Candidate, Selector, criterion
from runner.nn.normaliser import Normaliser
from runner.policy.playing import own_actor
from runner.runs.record import Baselines

log = logging.getLogger(__name__)

_INTERIM_STEPS, _LEAST_INTERIM_EPISODES = 2000, 2  # of an evaluation in the middle of a run
_USUAL_LENGTH = 1000  # of an episode that nothing else is known of


def baseline_settings(config: RunConfig) -> dict[str, Any]:
    """Those that a resume may change and that the random policy's return depends on."""
    settings = config.eval.model_dump(exclude={"every", "interim_episodes"})
    return settings | {"subprocess": config.env.subprocess}


class Judge(Evaluator):
    """The evaluator of a run that trains."""

    def __init__(
        self,
        config: RunConfig,
        instances: Instances,
        task: Task,
        normaliser: Normaliser,
        demos: Demonstrations | None,
        uses_task_reward: bool,
        each_step: Callable[[], None],
    ) -> None:
        limit, episodes = task.max_episode_steps, config.eval.episodes
        reference = Reference.of(demos, task.codec, normaliser, limit) if demos else None
        self._asked, self._robot = config.policy.select, config.env.robot
        chosen_by = criterion(config, uses_task_reward, bool(demos))
        longest = min(limit or (reference.horizon if reference else _USUAL_LENGTH), LONGEST_TRIAL)
        length = (demos and demos.episode_length) or limit or _USUAL_LENGTH
        affordable = max(_LEAST_INTERIM_EPISODES, round(_INTERIM_STEPS / length))
        self._interim = episodes and (config.eval.interim_episodes or min(episodes, affordable))
        most = max(episodes, self._interim, final_episodes(config) * (chosen_by != "last"))
        super().__init__(config, instances, most, normaliser.mean.device, reference, each_step)
        self.task, self.needs_reward = task, uses_task_reward
        self.budget = Budget(config, instances.tally, longest, self.pool.copies)
        self.selector = (
            None if chosen_by == "last" else Selector(config, self, chosen_by, self.budget)
        )
        self._in_full: dict[int, Episodes] = {}  # by step
        self.baselines = Baselines(
            baseline_settings=baseline_settings(config),
            zero_is_a_return=uses_task_reward or _has_sparse_reward(demos),
            **(_of_the_expert(demos, reference) if demos and reference else {}),
        )

    def measure_chance(self, before: Baselines) -> None:
        """The random policy plays, unless it has done so `before` in the same way."""
        low, high = self.config.random_return, self.baselines.expert_return
        if before.baseline_settings == self.baselines.baseline_settings:
            low = before.random_return
        elif not self._robot:
            count = self.config.episodes if low is None and self.task.gives_reward else 0
            actor = random_actor(self.task.action_space, self.seed, Stream.EVALUATION)
            if count and (returns := self.returns(self.evaluate(actor, count))) is not None:
                low = float(returns.mean())
            elif self._asked == "success" and not count and before.baseline_settings is None:
                self.evaluate(actor, 1)  # so that a lack of flags shows before training
        self.baselines = replace(self.baselines, random_return=low)
        if low is not None and high is not None and high <= low:
            log.warning(
                f"The expert's return ({high:.4g}) is no better than a random policy's "
                f"({low:.4g}), so the score is null. Check that the demonstrations' rewards and "
                "episode lengths are those of this environment."
            )

    def evaluate(self, actor: Actor, count: int, step: int = 0, cut: int | None = None) -> Episodes:
        played = super().evaluate(actor, count, step, self.budget.episode if self._robot else cut)
        if self._asked == "success" and played and played.success_rate is None and not step:
            raise InputError(
                'policy.select=success needs info["is_success"] or info["success"], and a whole '
                "episode of the environment gave neither. Report one of them, false as well as "
                "true, or use policy.select=auto."
            )
        return played

    def new_tape(self) -> Tape:
        return Tape(self.task.codec, self.reference)

    def remarks(self) -> Iterator[str]:
        if self.baselines.random_return is None and self.config.episodes and not self._robot:
            yield (
                "The environment gave a random policy no reward, so there is no score. The run is "
                "judged by its distance to the demonstrations."
            )
        if self._asked in ("auto", "closest") and not self.selector:
            yield "Without demonstrations to be close to, the last policy is the one that is saved."
        if self.config.episodes and self.budget.evaluation < self.budget.episode:
            yield (
                f"An episode may take {self.budget.episode:,} steps, so total_steps may leave none "
                "for an evaluation. Raise it, or lower env.kwargs.max_episode_steps."
            )

    def measure(self, candidate: Candidate) -> dict[str, float]:
        """In the middle of a run."""
        count = self.budget.episodes(self._interim, self.budget.spare)
        return self.figures(self.evaluate(candidate.policy.player(), count, candidate.step))

    def play_in_full(self, candidate: Candidate, is_saved: bool = False) -> Episodes:
        """With all episodes, and as policy.zip acts. No policy plays them twice."""
        if (step := candidate.step) not in self._in_full:
            steps = self.budget.left if is_saved else min(self.budget.evaluation, self.budget.spare)
            count = self.budget.episodes(self.config.episodes, steps)
            self._in_full[step] = self.evaluate(own_actor(candidate.policy.exported()), count, step)
        return self._in_full[step]

    def conclude(self, chosen: Candidate, step: int) -> tuple[dict[str, object], np.ndarray | None]:
        """The saved policy's fields of the result, and the states of its evaluation."""
        played = self.play_in_full(chosen, is_saved=True)
        choice: dict[str, object] = {
            "policy_step": chosen.step,
            "selection_steps": self.selector.steps(step) if self.selector else 0,
            "selected_by": self.selector.criterion if self.selector else "last",
            "eval_episodes": len(played),
            "success_interval": success_interval(played.success_rate, len(played)),
        }
        states = np.concatenate(played.states) if played.states else None
        return {**self.figures(played), **choice}, states


def _of_the_expert(demos: Demonstrations, reference: Reference) -> dict[str, Any]:
    names = "episode_length", "terminated_share", "success_rate", "longest", "timed_out"
    own = {"expert_return": demos.return_mean, "expert_own_distance": reference.own_distance()}
    return own | {f"expert_{name}": getattr(demos, name) for name in names}


def _has_sparse_reward(demos: Demonstrations | None) -> bool:
    """If the expert earned something on only a few steps, a policy may well earn nothing."""
    rewards = demos.rewards if demos and demos.return_mean else None
    return rewards is not None and bool(np.mean(rewards != 0) < 0.5)
