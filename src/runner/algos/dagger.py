"""`algo=dagger`: dataset aggregation (Ross et al., 2011).

The policy acts, the expert says what it would have done in each of those states, and the policy is
cloned from all the answers so far. Of the learner it takes only the actor.
"""

from pathlib import Path

import torch
from pydantic import NonNegativeFloat, field_validator

import runner


class Dagger(runner.Algorithm):
    capturable = True

    class Settings(runner.AlgorithmSettings):
        expert: str | None
        expert_steps: runner.CountOrZero
        updates: runner.Count
        bc_weight: NonNegativeFloat
        bc_start_steps: runner.CountOrZero

        def needs(self) -> set[str]:
            return {"observations", "actions"} if self.bc_weight else set()

        @field_validator("expert")
        @classmethod
        def _anchored(cls, name: str | None) -> str | None:
            """So that a resume finds the file from any folder."""
            path = Path(name or "").expanduser()
            return str(path.absolute()) if name and path.exists() else name

    settings: Settings
    stored = ("labelled", "adam", "expert_queries", "ask")
    clones = True
    first_update = 1
    expert_queries: int = 0

    def objective(self) -> runner.Objective:
        if not (weight := self.settings.bc_weight):
            return runner.Objective()
        rows, steps = self.expert.buffer.storage, self.settings.bc_start_steps
        return runner.Objective(cloning=runner.Cloning(rows, weight, start_steps=steps))

    def build(self) -> None:
        settings, setup = self.settings, self.setup
        if not settings.expert:
            raise runner.InputError(
                "algo=dagger asks an expert for actions. Set algo.expert to a run folder, an SB3 "
                "zip or module.function. If there is none to ask, use algo=gail."
            )
        if setup.task.chunk > 1:
            raise runner.InputError(
                "algo=dagger's expert gives one action at a time. Leave out policy.chunk."
            )
        self.ask = runner.load_expert(settings.expert, setup.task, "algo.expert", self.device)
        capacity = setup.most_rows + 2 * setup.n_envs  # it never fills, so nothing is forgotten
        self.encoder.check_room(capacity, "DAgger's data set", "Lower total_steps.")
        self.labelled = runner.Buffer(self.encoder, capacity)

        # Each round's batches come from `drawn`. Its demonstrations are the cloning term.
        drawn = self.encoder.allocate(settings.updates * self.learner.settings.batch_size)
        own = max(1, round(len(drawn) / (1 + settings.bc_weight)))
        self._samplers = [self.labelled.sampler(drawn[:own], self.generator)]
        if own < len(drawn):
            self._samplers.append(self.expert.buffer.sampler(drawn[own:], self.generator))
        self._cloner = self.learner.cloner(runner.Cloning(drawn), settings.updates)
        self.adam = self._cloner.adam

    def advance(self, envs: runner.EnvPool, rate_factor: float) -> None:
        learner, observations = self.learner, self.learner.observe(envs)
        actions = labels = self.ask(envs.plain.observations)
        if self.steps >= self.settings.expert_steps:
            actions = learner.checked(self.policy.sample(observations))
        self.labelled.add(learner.step(envs, actions)._replace(actions=labels))
        self.expert_queries += len(envs)
        for sampler in self._samplers:
            sampler.draw()
        queries = torch.full_like(self._cloner.loss, self.expert_queries)
        self._losses = learner.clone(self._cloner, rate_factor) | {"dagger/expert_queries": queries}
