"""What a run finds out about its policies: evaluations, selection, and its result's figures."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from runner.algos.base import Algorithm
from runner.config.schema import RunConfig
from runner.demos import Demonstrations
from runner.devices.generators import own_generators
from runner.envs.instances import Instances
from runner.envs.task import Task
from runner.learners.export.named_expert import policy_actor
from runner.runs.folder import EXPERT_FIGURES
from runner.training.distance import Reference
from runner.training.episodes import Episodes, Player
from runner.training.evaluation import Baselines, Evaluator, Figures, interim_episodes
from runner.training.resuming import baseline_settings
from runner.training.selection import Candidate, Selector, episodes_for, most_episodes

log = logging.getLogger(__name__)


class Judge:
    def __init__(
        self,
        config: RunConfig,
        algorithm: Algorithm,
        instances: Instances,
        task: Task,
        demos: Demonstrations | None,
        each_step: Callable[[], None],
    ) -> None:
        assert config.seed is not None
        self._learner = learner = algorithm.learner
        encoder, self._config, self._task = learner.encoder, config, task
        self.reference, self.expert = None, dict[str, Any](expert_return=None)
        if demos is not None:
            limit = task.max_episode_steps
            self.reference = Reference.of(demos, encoder.observations, encoder.normaliser, limit)
            self.expert = _expert_figures(demos, self.reference)
        self._horizon = {
            "expert_longest": demos and demos.longest,
            "expert_timed_out": bool(demos and demos.timed_out),
        }
        self._criterion = _criterion(config, algorithm, demos is not None)
        selects = self._criterion != "last"
        length = (demos and demos.episode_length) or task.max_episode_steps or 1000
        tried = episodes_for(config.policy, config.total_steps, length) if selects else 0
        self._interim = interim_episodes(config.eval, length)
        most = max(config.eval.episodes, self._interim, tried and most_episodes(tried))
        self.player = Player(instances, most, config.seed, encoder.device, self.reference)
        self.player.task = task
        needs_reward, sparse = learner.objective.uses_task_reward, _has_sparse_reward(demos)
        self.evaluator = Evaluator(
            self.player, config.eval, needs_reward, sparse, each_step=each_step
        )
        self.selector = None
        if selects:
            by_return = self._criterion == "return"
            self.selector = Selector(learner, self.player, by_return, tried, each_step)
        with own_generators(0, encoder.device):  # its initial weights are never used
            self._policy = learner.io.exported.policy(encoder.device)
        self._latest: tuple[int, Episodes] | None = None  # a full evaluation, and its step

    def set_scale(self, info: Mapping[str, Any]) -> dict[str, Any]:
        """Measure the random policy, unless `info` from run.json has done so in the same way."""
        settings, random_return = baseline_settings(self._config), info.get("random_return")
        if info.get("baseline_settings") != settings or "random_return" not in info:
            random_return = self.evaluator.random_return(self._task.action_space)
        scale = {"random_return": random_return, **self._horizon}
        self.evaluator.baselines = Baselines.of(scale | self.expert)
        self.evaluator.baselines.warn_if_no_scale()
        return scale | {
            "baseline_settings": settings,
            "zero_is_a_return": self.evaluator.zero_counts or self.evaluator.needs_reward,
        }

    def remarks(self) -> list[str]:
        remarks = {
            "The environment gave no reward, so the run is judged by its distance to the "
            "demonstrations.": self.evaluator.baselines.random_return is None,
            "Without demonstrations to be close to, the last policy is the one that is saved.": (
                self._config.policy.select == "closest" and not self.selector
            ),
        }
        return [remark for remark, applies in remarks.items() if applies]

    def evaluate(self, in_full: bool) -> Figures:
        """Of the policy as it is now. In full means with all episodes, and as policy.zip acts."""
        now = Candidate(self._learner.steps, self._learner.final_weights())
        if in_full:
            self._latest = now.step, self._play_saved(now)
            return self.evaluator.figures(self._latest[1])
        with self._learner.playing(now.weights) as actor:
            return self.evaluator.figures(self.evaluator.play(actor, now.step, self._interim))

    def conclude(self) -> tuple[Candidate, dict[str, Any], np.ndarray | None]:
        """The policy to save, its figures, and the states of its evaluation."""
        chosen, steps = Candidate(self._learner.steps, self._learner.final_weights()), 0
        if self.selector:
            chosen, steps = self.selector.choose()
        step, played = self._latest or (None, None)
        if played is None or step != chosen.step:
            played = self._play_saved(chosen)
        figures = self.evaluator.figures(played) | {
            "policy_step": chosen.step,
            "selection_steps": steps,
            "selected_by": self._criterion,
        }
        return chosen, figures, np.concatenate(played.states) if played.states else None

    def close(self) -> None:
        self.player.close()

    @torch.no_grad()
    def _play_saved(self, candidate: Candidate) -> Episodes:
        self._policy.load_state_dict(self._learner.export(candidate.weights))
        return self.evaluator.play(policy_actor(self._policy), candidate.step)


def _criterion(config: RunConfig, algorithm: Algorithm, has_demos: bool) -> str:
    """Unless it is asked for by name, the return picks no policy that imitates."""
    select = config.policy.select
    if select == "auto":
        imitates = config.algo.needs() or not algorithm.learner.objective.uses_task_reward
        select = "closest" if imitates else "return"
    return "last" if select == "closest" and not has_demos else select


def _expert_figures(demos: Demonstrations, reference: Reference) -> dict[str, Any]:
    own = {
        "return_mean": demos.return_mean,
        "expert_distance": reference.own_distance(),
        "episode_length": demos.episode_length,
        "terminated_share": demos.terminated_share,
        "success_rate": demos.success_rate,
    }
    return {EXPERT_FIGURES[name]: value for name, value in own.items()}


def _has_sparse_reward(demos: Demonstrations | None) -> bool:
    """If the expert earned something on only a few steps, a policy may well earn nothing."""
    if demos is None or demos.rewards is None or not demos.return_mean:
        return False
    return bool(np.mean(demos.rewards != 0) < 0.5)
