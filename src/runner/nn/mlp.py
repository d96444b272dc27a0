"""MLPs with their gradients written out.

At these sizes an update costs what its operations cost to call, not to compute. So all weights
share one vector, every intermediate has a tensor made once, and there is no autograd. Samples
are columns: a layer's input is (in + 1, B) with a last row of ones and its weights are
(out, in + 1), so one product adds the bias, and one product gives both gradients.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Linear layers that read the same input, computed as one with their outputs stacked.
Layer = Sequence[nn.Linear]

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}

_relu_backward = torch.ops.aten.threshold_backward.grad_input
_tanh_backward = torch.ops.aten.tanh_backward.grad_input


def layers_of(*modules: nn.Module) -> list[Layer]:
    return [[m] for module in modules for m in module.modules() if isinstance(m, nn.Linear)]


@dataclass(frozen=True)
class Mlp:
    weights: list[Tensor]  # (out, in + 1) each
    gradients: list[Tensor]
    activation: str  # "relu" or "tanh"

    def times_slope(self, values: Tensor, hidden: Tensor, out: Tensor) -> Tensor:
        """`values` times the activation's derivative where it gave `hidden`."""
        if self.activation == "relu":
            return _relu_backward(values, hidden, 0, grad_input=out)
        return _tanh_backward(values, hidden, grad_input=out)


class FlatParameters:
    """Moves networks' parameters into one vector, and leaves views of it in the modules.

    The modules keep working, and their `grad`s are views of `gradient`. `extra` is a
    vector that is trained with them, such as log σ, and moves to the end.
    """

    def __init__(
        self, networks: Sequence[Sequence[Layer]], activation: str, extra: Tensor | None = None
    ) -> None:
        linears = [linear for network in networks for layer in network for linear in layer]
        size = sum(linear.weight.numel() + linear.out_features for linear in linears)
        self.values = torch.zeros(
            size + (0 if extra is None else len(extra)), device=linears[0].weight.device
        )
        self.gradient = torch.zeros_like(self.values)
        if extra is not None:
            self.extra = _moved(extra, self.values[size:], self.gradient[size:])
        self._used = 0
        self.mlps = []
        for network in networks:
            weights, gradients = zip(*map(self._adopt, network), strict=True)
            self.mlps.append(Mlp(list(weights), list(gradients), activation))

    def _adopt(self, layer: Layer) -> tuple[Tensor, Tensor]:
        heights = [linear.out_features for linear in layer]
        span = slice(self._used, self._used + sum(heights) * (layer[0].in_features + 1))
        self._used = span.stop
        weight = self.values[span].view(sum(heights), -1)
        gradient = self.gradient[span].view_as(weight)
        for linear, w, g in zip(layer, weight.split(heights), gradient.split(heights), strict=True):
            linear.weight = _moved(linear.weight, w[:, :-1], g[:, :-1])
            linear.bias = _moved(linear.bias, w[:, -1], g[:, -1])
        return weight, gradient


def _moved(parameter: Tensor, value: Tensor, gradient: Tensor) -> nn.Parameter:
    """A parameter with the same contents that lives in `value`, and its gradient in `gradient`."""
    value.copy_(parameter.detach())
    moved = nn.Parameter(value)
    moved.grad = gradient
    return moved


class Workspace:
    """The tensors for running one MLP on a fixed number of columns.

    Write `input`, call `forward`, write `output_gradient`, call `backward`. The backward pass
    covers the first `backward_columns` columns. Workspaces may share an input through `reads`.
    """

    def __init__(
        self,
        mlp: Mlp,
        columns: int,
        backward_columns: int | None = None,
        reads: "Workspace | None" = None,
    ) -> None:
        self.mlp = mlp
        new = mlp.weights[0].new_ones
        self._inputs: list[Tensor] = [new(weight.shape[1], columns) for weight in mlp.weights]
        if reads is not None:
            self._inputs[0] = reads._inputs[0]
        self.input, *self.hidden = (padded[:-1] for padded in self._inputs)
        self.output = new(len(mlp.weights[-1]), columns)
        self._activate = torch.relu_ if mlp.activation == "relu" else self._tanh_
        self._two, self._minus_one = new(()) * 2, -new(())

        back = columns if backward_columns is None else backward_columns
        self.deltas = [new(len(weight), back) for weight in mlp.weights]  # ∂loss / ∂pre-activation
        self.output_gradient = self.deltas[-1]
        self.transposed = [weight[:, :-1].T for weight in mlp.weights]
        self._back_hidden = [hidden[:, :back] for hidden in self.hidden]
        self._back_inputs = [padded[:, :back].T for padded in self._inputs]

    def forward(self) -> Tensor:
        weights = self.mlp.weights
        for index, hidden in enumerate(self.hidden):
            self._activate(torch.mm(weights[index], self._inputs[index], out=hidden))
        return torch.mm(weights[-1], self._inputs[-1], out=self.output)

    def _tanh_(self, x: Tensor) -> Tensor:
        """As 2σ(2x) − 1, because torch's tanh takes twice as long as all three steps on a CPU."""
        return torch.add(self._minus_one, x.mul_(self._two).sigmoid_(), alpha=2, out=x)

    def propagate(self) -> Tensor:
        """Carry `output_gradient` back to the first layer's pre-activation."""
        for index in range(len(self.hidden), 0, -1):
            delta = torch.mm(self.transposed[index], self.deltas[index], out=self.deltas[index - 1])
            self.mlp.times_slope(delta, self._back_hidden[index - 1], out=delta)
        return self.deltas[0]

    def weight_gradients(self) -> None:
        """Overwrite the MLP's gradients, from `deltas`."""
        for index, gradient in enumerate(self.mlp.gradients):
            torch.mm(self.deltas[index], self._back_inputs[index], out=gradient)

    def backward(self) -> None:
        self.propagate()
        self.weight_gradients()
