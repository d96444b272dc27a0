"""`algo=gail`: generative adversarial imitation learning (Ho and Ermon, 2016)."""

from typing import Any

from runner.algos.adversarial import Adversarial, AdversarialSettings
from runner.algos.discriminator.networks import GailNetwork
from runner.algos.discriminator.update import Discriminator


class Gail(Adversarial):
    capturable = takes_residuals = True

    class Settings(AdversarialSettings):
        def needs(self) -> set[str]:
            return {"observations", "next_observations" if self.state_only else "actions"}

    def learned_reward(self) -> dict[str, Any]:
        return self.saved_reward("s,s'" if self.settings.state_only else "s,a", "scorer")

    def build_discriminator(self) -> Discriminator:
        settings = self.settings.discriminator
        network = GailNetwork(self.setup.features, settings, self.settings.state_only)
        network.to(self.device)
        if not self.setup.path.compiled:
            return Discriminator(network, settings)
        from runner.algos.discriminator.compiled import CompiledDiscriminator

        return CompiledDiscriminator(network, settings, self.expert.buffer.storage)
