"""PPO's action distributions, with their derivatives. Columns are samples.

`outputs` is the policy head's (A, B) result: means or logits. `actions` is (A, B) too: scaled for
a Box, one-hot for categories, 0 or 1 for bits. Unlike torch's distributions, these read nothing
back from the device.
"""

import math
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(Protocol):
    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        """In SB3's form: categories as indices."""

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """(B,)"""

    def entropy(self, outputs: Tensor) -> Tensor:
        """(B,)"""

    def cloning_loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return -self.log_prob(outputs, actions).mean()

    def backward(self, outputs: Tensor, actions: Tensor, weights: Tensor, bonus: float) -> Tensor:
        """∂/∂outputs of Σ weights · log_prob − bonus · mean(entropy)."""


class Gaussian(Distribution):
    def __init__(self, policy: Any) -> None:
        self._policy = policy  # not its log_std, which the fast update replaces

    @property
    def _log_std(self) -> Tensor:
        return self._policy.log_std[:, None]

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.randn(outputs.shape, device=outputs.device, generator=generator)
        return torch.addcmul(outputs, noise, self._log_std.exp())

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        z = (actions - outputs) / self._log_std.exp()
        return -(0.5 * z.square() + self._log_std + HALF_LOG_2PI).sum(0)

    def entropy(self, outputs: Tensor) -> Tensor:
        return (self._log_std + 0.5 + HALF_LOG_2PI).sum().expand(outputs.shape[1])

    def cloning_loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        # Not the likelihood, which a deterministic expert would drive to a deviation of zero.
        return functional.mse_loss(outputs, actions)

    def backward(self, outputs: Tensor, actions: Tensor, weights: Tensor, bonus: float) -> Tensor:
        """Also writes the gradient of log_std."""
        std = self._log_std.exp()
        z = (actions - outputs).div_(std)
        weighted = z * weights
        torch.sum((weighted * z).sub_(weights), 1, out=self._policy.log_std.grad).sub_(bonus)
        return weighted.div_(std)


class Categorical(Distribution):
    """Independent choices, with `sizes` options each. A Discrete space has one."""

    def __init__(self, sizes: list[int]) -> None:
        self._sizes = sizes

    def _log_softmax(self, outputs: Tensor) -> Tensor:
        groups = [group.log_softmax(0) for group in outputs.split(self._sizes)]
        return groups[0] if len(groups) == 1 else torch.cat(groups)

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        noise = outputs.new_empty(outputs.shape).exponential_(generator=generator)
        noisy = outputs - noise.log_()  # Gumbel noise
        if len(self._sizes) == 1:
            return noisy.argmax(0, keepdim=True).float()
        return torch.stack([group.argmax(0) for group in noisy.split(self._sizes)]).float()

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (self._log_softmax(outputs) * actions).sum(0)

    def entropy(self, outputs: Tensor) -> Tensor:
        log_p = self._log_softmax(outputs)
        return -(log_p.exp() * log_p).sum(0)

    def backward(self, outputs: Tensor, actions: Tensor, weights: Tensor, bonus: float) -> Tensor:
        log_p = self._log_softmax(outputs)
        p = log_p.exp()
        gradient = (actions - p).mul_(weights)
        if bonus:  # ∂H/∂logit = −p (log p + H), within each choice
            centred = torch.cat(
                [
                    logs - (probs * logs).sum(0)
                    for probs, logs in zip(
                        p.split(self._sizes), log_p.split(self._sizes), strict=True
                    )
                ]
            )
            gradient.addcmul_(p, centred, value=bonus / len(weights))
        return gradient


class Bernoulli(Distribution):
    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        return (
            torch.rand(outputs.shape, device=outputs.device, generator=generator)
            < outputs.sigmoid()
        ).float()

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (actions * outputs - functional.softplus(outputs)).sum(0)

    def entropy(self, outputs: Tensor) -> Tensor:
        return -self.log_prob(outputs, outputs.sigmoid())

    def backward(self, outputs: Tensor, actions: Tensor, weights: Tensor, bonus: float) -> Tensor:
        p = outputs.sigmoid()  # ∂H/∂logit = −logit · p (1 − p)
        gradient = (actions - p).mul_(weights)
        return gradient.addcmul_(outputs, p * (1 - p), value=bonus / len(weights))
