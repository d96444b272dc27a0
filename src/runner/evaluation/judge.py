"""What a run finds out about the policies that training hands over, and which of them it saves."""

from collections.abc import Callable, Iterator

import numpy as np

from runner.config.schema import RunConfig
from runner.data.encoder import Encoder
from runner.demos import Demonstrations
from runner.envs.instances import Instances
from runner.envs.task import Task
from runner.evaluation.distance import Reference
from runner.evaluation.episodes import Episodes
from runner.evaluation.evaluator import Evaluator
from runner.evaluation.selection import Candidate, Selector, criterion, episodes_for, most_episodes
from runner.policy.named_expert import policy_actor

_INTERIM_STEPS, _LEAST_INTERIM_EPISODES = 2000, 2  # of an evaluation in the middle of a run


class Judge(Evaluator):
    """The evaluator of a run that trains."""

    def __init__(
        self,
        config: RunConfig,
        instances: Instances,
        task: Task,
        encoder: Encoder,
        demos: Demonstrations | None,
        uses_task_reward: bool,
        each_step: Callable[[], None],
    ) -> None:
        limit, reference, episodes = task.max_episode_steps, None, config.eval.episodes
        if demos is not None:
            reference = Reference.of(demos, encoder.observations, encoder.normaliser, limit)
        self._asked, chosen_by = (
            config.policy.select,
            criterion(config, uses_task_reward, bool(demos)),
        )
        length = (demos and demos.episode_length) or limit or 1000
        tried = 0 if chosen_by == "last" else episodes_for(config, length)
        affordable = max(_LEAST_INTERIM_EPISODES, round(_INTERIM_STEPS / length))
        self._interim = config.eval.interim_episodes or min(episodes, affordable)
        most = max(episodes, self._interim, most_episodes(tried))
        super().__init__(config, instances, most, encoder.device, reference, each_step)
        self.task, self.needs_reward = task, uses_task_reward
        self.selector = Selector(self, chosen_by, tried) if tried else None
        self._in_full: dict[int, Episodes] = {}  # by step

    def remarks(self) -> Iterator[str]:
        if self.baselines.random_return is None:
            yield (
                "The environment gave no reward, so the run is judged by its distance to the "
                "demonstrations."
            )
        if self._asked == "closest" and not self.selector:
            yield "Without demonstrations to be close to, the last policy is the one that is saved."

    def measure(self, candidate: Candidate, in_full: bool) -> dict[str, float]:
        if in_full:
            return self.figures(self._play_in_full(candidate))
        return self.figures(self.evaluate(candidate.policy.act, candidate.step, self._interim))

    def conclude(self, last: Candidate) -> tuple[Candidate, dict[str, object], np.ndarray | None]:
        """The policy to save, its fields of the result, and the states of its evaluation."""
        chosen, steps = self.selector.choose() if self.selector else (last, 0)
        played = self._play_in_full(chosen)
        how = self.selector.criterion if self.selector else "last"
        choice = {"policy_step": chosen.step, "selection_steps": steps, "selected_by": how}
        states = np.concatenate(played.states) if played.states else None
        return chosen, {**self.figures(played), **choice}, states

    def _play_in_full(self, candidate: Candidate) -> Episodes:
        """With all episodes, and as policy.zip acts."""
        if (step := candidate.step) not in self._in_full:
            self._in_full[step] = self.evaluate(policy_actor(candidate.policy.exported()), step)
        return self._in_full[step]
