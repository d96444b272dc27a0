"""Adam (Kingma and Ba, 2015) as one fused kernel, with its step count and rate on the device."""

from typing import Any

import torch
from torch.optim.adam import adam

from runner.kernels.constants import BETA_1, BETA_2
from runner.nn.flat import FlatParameters
from runner.nn.state import HasTensors


class Adam(HasTensors):
    """torch.optim.Adam(fused=True) without its bookkeeping, which costs more than the step."""

    def __init__(self, flat: FlatParameters, epsilon: float = 1e-8) -> None:
        self.flat, self.epsilon = flat, epsilon
        self.means, self.squares = torch.zeros_like(flat.values), torch.zeros_like(flat.values)
        self.steps, self.rate = flat.values.new_zeros(()), flat.values.new_zeros(())
        self._rate_on_host = 0.0

    def set_rate(self, rate: float) -> None:
        if rate != self._rate_on_host:
            self._rate_on_host = rate
            self.rate.fill_(rate)

    def descend(self, loss: torch.Tensor, longest_gradient: float | None = None) -> None:
        gradient = self.flat.gradient.zero_()
        self.flat.add_gradient(loss)
        if longest_gradient is not None:
            gradient.mul_((longest_gradient / (gradient.norm() + 1e-6)).clamp(max=1))
        adam(
            *([self.flat.values], [gradient], [self.means], [self.squares], [], [self.steps]),
            fused=True,
            lr=self.rate,
            beta1=BETA_1,
            beta2=BETA_2,
            weight_decay=0.0,
            eps=self.epsilon,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        split = self.flat.split
        return {"steps": self.steps, "means": split(self.means), "squares": split(self.squares)}
