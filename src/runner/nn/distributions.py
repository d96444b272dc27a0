"""The policies' action distributions.

`outputs` (N, ·) is what the policy's last layer gives. `actions` (N, A) is scaled for a Box,
one-hot for categories, and 0 or 1 for bits. Unlike torch's distributions, these read nothing back
from the device, and their noise is drawn apart, so that the compiled path can use the same.
"""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from runner.kernels.constants import HALF_LOG_2PI, LOG_STD_MAX, LOG_STD_MIN, SQUASH_EPSILON

# An action on a bound has no finite pre-image under tanh, and experts often act on the bounds.
_INSIDE_BOUNDS = 0.999


class Distribution(Protocol):
    def draw(self, noise: Tensor, generator: torch.Generator) -> Tensor:
        """Fill `noise` (N, A) for `sample`."""
        return noise.normal_(generator=generator)

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """In SB3's form, with categories as indices. No noise gives the policy's usual action."""

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """(N,)"""

    def cloning_loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return -self.log_prob(outputs, actions).mean()

    def error(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Of the usual action: its squared error, or the share of its choices that are wrong.

        The likelihood would mostly punish confidence, which does that action no harm.
        """
        return self.cloning_loss(outputs, actions)


class SquashedGaussian(Distribution):
    """a = tanh(μ + σε), where `outputs` holds μ and log σ."""

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        mean, log_std = self._parameters(outputs)
        return torch.addcmul(mean, log_std.exp(), noise).tanh()

    def sample_with_log_prob(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._parameters(outputs)
        actions = torch.addcmul(mean, log_std.exp(), noise).tanh()
        return actions, self._log_prob(noise, log_std, actions)

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        mean, log_std = self._parameters(outputs)
        actions = actions.clamp(-_INSIDE_BOUNDS, _INSIDE_BOUNDS)
        return self._log_prob((actions.atanh() - mean) / log_std.exp(), log_std, actions)

    def cloning_loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return functional.mse_loss(self._parameters(outputs)[0].tanh(), actions)

    @staticmethod
    def _parameters(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, dim=1)
        return mean, log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)

    @staticmethod
    def _log_prob(noise: Tensor, log_std: Tensor, actions: Tensor) -> Tensor:
        """log π = −Σ (ε²/2 + log √2π + log σ + log(1 − a²))"""
        squash = (1 - actions * actions + SQUASH_EPSILON).log()
        return -(0.5 * noise * noise + HALF_LOG_2PI + log_std + squash).sum(1)


class Gaussian(Distribution):
    """a = μ + σε, where `outputs` is μ, and log σ (A,) is a parameter."""

    def __init__(self, log_std: Tensor) -> None:
        self.log_std = log_std

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return torch.addcmul(outputs, noise, self.log_std.exp())

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        z = (actions - outputs) / self.log_std.exp()
        return -(0.5 * z * z + (self.log_std + HALF_LOG_2PI)).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return (self.log_std + 0.5 + HALF_LOG_2PI).sum().expand(len(outputs))

    def cloning_loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        # Not the likelihood, which a deterministic expert would drive to a deviation of zero.
        return functional.mse_loss(outputs, actions)


class Categorical(Distribution):
    """Independent choices with `sizes` options each, from their logits. A Discrete has one."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = sizes

    def draw(self, noise: Tensor, generator: torch.Generator) -> Tensor:
        return noise.exponential_(generator=generator).log_().neg_()  # Gumbel noise

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        groups = (outputs + noise).split(self.sizes, dim=1)
        return torch.stack([group.argmax(1) for group in groups], dim=1).float()

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (self._log_softmax(outputs) * actions).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        log_p = self._log_softmax(outputs)
        return -(log_p.exp() * log_p).sum(1)

    def error(self, outputs: Tensor, actions: Tensor) -> Tensor:
        no_noise = torch.zeros_like(outputs)
        return (self.sample(outputs, no_noise) != self.sample(actions, no_noise)).float().mean()

    def _log_softmax(self, outputs: Tensor) -> Tensor:
        if len(self.sizes) == 1:
            return outputs.log_softmax(1)
        return torch.cat([group.log_softmax(1) for group in outputs.split(self.sizes, 1)], dim=1)


class Bernoulli(Distribution):
    """Independent bits, from their logits."""

    def draw(self, noise: Tensor, generator: torch.Generator) -> Tensor:
        return noise.uniform_(generator=generator).logit_()  # logistic noise

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return (outputs + noise > 0).float()

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (actions * outputs - functional.softplus(outputs)).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return -self.log_prob(outputs, outputs.sigmoid())

    def error(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return ((outputs > 0).float() != actions).float().mean()
