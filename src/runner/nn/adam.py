"""Adam as one fused kernel, with its step count and rate on the device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class Adam:
    """torch.optim.Adam(fused=True) without its bookkeeping, which costs more than the step."""

    def __init__(self, parameters: Sequence[Tensor], rate: float, eps: float = 1e-8) -> None:
        self._parameters = list(parameters)
        self._eps = eps
        device = self._parameters[0].device
        self._means = [torch.zeros_like(p) for p in parameters]
        self._squares = [torch.zeros_like(p) for p in parameters]
        self._steps = torch.zeros((), device=device)
        self._one = torch.ones((), device=device)
        self._rate = torch.full((), rate, device=device)

    def set_rate(self, rate: float) -> None:
        self._rate.fill_(rate)

    def step(self, gradients: Sequence[Tensor]) -> None:
        self._steps.add_(self._one)
        torch._fused_adam_(
            self._parameters,
            list(gradients),
            self._means,
            self._squares,
            [],
            [self._steps] * len(gradients),
            lr=self._rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self._eps,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "means": self._means, "squares": self._squares}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps.copy_(state["steps"])
        copy_all(self._means, state["means"])
        copy_all(self._squares, state["squares"])


def copy_all(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
