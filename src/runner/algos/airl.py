"""`algo=airl`: adversarial inverse reinforcement learning (Fu et al., 2018)."""

from typing import Annotated, Any

from pydantic import Field
from torch import Tensor

from runner.algos.adversarial import Adversarial, AdversarialSettings
from runner.algos.discriminator.networks import AirlNetwork
from runner.algos.discriminator.strays import Strays
from runner.algos.discriminator.update import Discriminator
from runner.config.schema import NonNegative
from runner.data.transitions import Transitions
from runner.errors import InputError


class Airl(Adversarial):
    capturable = True
    usual_absorbing_state = "shared"

    class Settings(AdversarialSettings):
        temperature: NonNegative | None = None  # gail.yaml lacks it, and may name this class
        stray_share: Annotated[float, Field(ge=0, lt=1)] = 0.0

        def model_post_init(self, _: object) -> None:
            if self.absorbing_state == "last":
                raise InputError(
                    "algo.absorbing_state=last does not fit algo=airl, whose potential would be "
                    "paid again at every repeat. Use algo.absorbing_state=shared."
                )

        def needs(self) -> set[str]:
            return {"observations", "actions", "next_observations"}

        def learns_from_probe(self) -> bool:
            return self.stray_share > 0

    settings: Settings

    def temperature(self) -> Tensor | float:
        """With another α than the learner's, f would pay it for a high log π, and so for actions
        on their bounds. The learner's own entropy bonus cancels only α log π."""
        fixed = self.settings.temperature
        return self.learner.temperature() if fixed is None else fixed

    def build_discriminator(self) -> Discriminator:
        settings, gamma = self.settings, self.setup.learner.gamma
        form = settings.discriminator, settings.absorbing, settings.state_only
        network = AirlNetwork(self.policy, self.setup.features, gamma, *form, self.temperature)
        return Discriminator(network.to(self.device), settings.discriminator)

    def build(self) -> None:
        super().build()
        if share := self.settings.stray_share:
            parts = share, self.setup.task.probe, self.encoder, self.generator
            batches = self.discriminator.batches
            batches.strays = Strays(batches.learner, batches.count, *parts)

    def learned_reward(self) -> dict[str, Any]:
        return self.saved_reward("s" if self.settings.state_only else "s,a", "reward")

    def logit(self, batch: Transitions) -> Tensor:
        """f − α log π. The second term is an entropy bonus, and SAC adds that itself, for the
        actions that it would take now and not for the old ones in its buffer."""
        score = self.discriminator.score(batch)
        return score + self.discriminator.network.offset(batch) if self.setup.on_policy else score
