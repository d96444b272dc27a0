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
from runner.envs.rollouts import random_actor
from runner.envs.task import Task
from runner.errors import InputError
from runner.evaluation.distance import Reference
from runner.evaluation.episodes import Episodes, success_interval
from runner.evaluation.evaluator import Evaluator
from runner.evaluation.selection import Candidate, Selector, criterion, episodes_for, most_episodes
from runner.nn.normaliser import Normaliser
from runner.policy.playing import policy_actor
from runner.runs.record import Baselines

log = logging.getLogger(__name__)

_INTERIM_STEPS, _LEAST_INTERIM_EPISODES = 2000, 2  # of an evaluation in the middle of a run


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
        self._asked = config.policy.select
        chosen_by = criterion(config, uses_task_reward, bool(demos))
        length = (demos and demos.episode_length) or limit or 1000
        tried = 0 if chosen_by == "last" else episodes_for(config, length)
        affordable = max(_LEAST_INTERIM_EPISODES, round(_INTERIM_STEPS / length))
        self._interim = config.eval.interim_episodes or min(episodes, affordable)
        most = max(episodes, self._interim, most_episodes(tried))
        super().__init__(config, instances, most, normaliser.mean.device, reference, each_step)
        self.task, self.needs_reward = task, uses_task_reward
        self.selector = Selector(self, chosen_by, tried) if tried else None
        self._in_full: dict[int, Episodes] = {}  # by step
        self.baselines = Baselines(
            baseline_settings=baseline_settings(config),
            zero_is_a_return=uses_task_reward or _has_sparse_reward(demos),
            **(_of_the_expert(demos, reference) if demos and reference else {}),
        )

    def measure_chance(self, before: Baselines) -> None:
        """The random policy plays, unless it has done so `before` in the same way."""
        low, high = self.config.random_return, self.baselines.expert_return
        if self._asked == "success" and before.baseline_settings is None:
            self._check_flags()
        if before.baseline_settings == self.baselines.baseline_settings:
            low = before.random_return
        elif low is None:
            returns = self.returns(self._play_at_random(self.config.episodes))
            low = None if returns is None else float(returns.mean())
        self.baselines = replace(self.baselines, random_return=low)
        if low is not None and high is not None and high <= low:
            log.warning(
                f"The expert's return ({high:.4g}) is no better than a random policy's "
                f"({low:.4g}), so the score is null. Check that the demonstrations' rewards and "
                "episode lengths are those of this environment."
            )

    def _play_at_random(self, count: int) -> Episodes:
        width = self.width(count)
        actor = random_actor(self.task.action_space, width, self.seed, Stream.EVALUATION)
        return self.evaluate(actor, count=count)

    def _check_flags(self) -> None:
        if self._play_at_random(1).success_rate is None:
            raise InputError(
                'policy.select=success needs info["is_success"] or info["success"], and a whole '
                "episode of the environment gave neither. Report one of them, false as well as "
                "true, or use policy.select=auto."
            )

    def remarks(self) -> Iterator[str]:
        if self.baselines.random_return is None:
            yield (
                "The environment gave no reward, so the run is judged by its distance to the "
                "demonstrations."
            )
        if self._asked in ("auto", "closest") and not self.selector:
            yield "Without demonstrations to be close to, the last policy is the one that is saved."

    def measure(self, candidate: Candidate, in_full: bool) -> dict[str, float]:
        if in_full:
            return self.figures(self._play_in_full(candidate))
        return self.figures(self.evaluate(candidate.policy.player(), candidate.step, self._interim))

    def conclude(self, last: Candidate) -> tuple[Candidate, dict[str, object], np.ndarray | None]:
        """The policy to save, its fields of the result, and the states of its evaluation."""
        chosen, steps = self.selector.choose() if self.selector else (last, 0)
        played = self._play_in_full(chosen)
        how = self.selector.criterion if self.selector else "last"
        choice: dict[str, object] = {
            "policy_step": chosen.step,
            "selection_steps": steps,
            "selected_by": how,
        }
        choice["success_interval"] = success_interval(played.success_rate, len(played.lengths))
        states = np.concatenate(played.states) if played.states else None
        return chosen, {**self.figures(played), **choice}, states

    def _play_in_full(self, candidate: Candidate) -> Episodes:
        """With all episodes, and as policy.zip acts."""
        if (step := candidate.step) not in self._in_full:
            self._in_full[step] = self.evaluate(policy_actor(candidate.policy.exported()), step)
        return self._in_full[step]


def _of_the_expert(demos: Demonstrations, reference: Reference) -> dict[str, Any]:
    names = "episode_length", "terminated_share", "success_rate", "longest", "timed_out"
    own = {"expert_return": demos.return_mean, "expert_own_distance": reference.own_distance()}
    return own | {f"expert_{name}": getattr(demos, name) for name in names}


def _has_sparse_reward(demos: Demonstrations | None) -> bool:
    """If the expert earned something on only a few steps, a policy may well earn nothing."""
    rewards = demos.rewards if demos and demos.return_mean else None
    return rewards is not None and bool(np.mean(rewards != 0) < 0.5)
