"""A network's parameters in one vector, where torch and the compiled kernels both train them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}

# The names of Linear modules whose weights lie side by side, as do their biases.
Layer = Sequence[str]


def linears(module: nn.Module, *children: str) -> list[Layer]:
    """The Linear modules in those children, in order, each as a layer of its own."""
    return [
        [name]
        for child in children
        for name, part in module.get_submodule(child).named_modules(prefix=child)
        if isinstance(part, nn.Linear)
    ]


class FlatParameters:
    """Moves a module's trainable parameters into `values`, and their `grad`s into `gradient`.

    The module keeps working, on views. One operation then serves for a step of the optimiser,
    for a moving average or for a norm.
    """

    def __init__(self, module: nn.Module, side_by_side: Sequence[Layer] = ()) -> None:
        self.module = module
        found = {name: p for name, p in module.named_parameters() if p.requires_grad}
        first = [
            f"{name}.{kind}"
            for layer in side_by_side
            for kind in ("weight", "bias")
            for name in layer
        ]
        found = {name: found[name] for name in first} | found
        self.values = torch.cat([parameter.detach().reshape(-1) for parameter in found.values()])
        self.gradient = torch.zeros_like(self.values)
        self.shapes = {name: parameter.shape for name, parameter in found.items()}
        self.offsets, offset = dict[str, int](), 0
        for name, shape in self.shapes.items():
            self.offsets[name], offset = offset, offset + shape.numel()
        # Every view that `_view` gives out, so that a backward pass can be confined to them.
        self.parameters: list[nn.Parameter] = []
        for name, shape in self.shapes.items():
            self._view(name, shape)
        moved = dict(zip(map(id, found.values()), self.parameters, strict=True))
        for part in module.modules():
            for name, old in list(part.named_parameters(recurse=False, remove_duplicate=False)):
                setattr(part, name, moved.get(id(old), old))

    def stacked(self, layer: Layer, kind: str) -> nn.Parameter:
        """The "weight"s or "bias"es of a layer that lies side by side, with a new first axis."""
        first = f"{layer[0]}.{kind}"
        return self._view(first, torch.Size([len(layer), *self.shapes[first]]))

    def joined(self, layer: Layer, kind: str) -> nn.Parameter:
        """The same, as those of one wider Linear. Reshaping would give autograd more to do."""
        first = f"{layer[0]}.{kind}"
        height, *rest = self.shapes[first]
        return self._view(first, torch.Size([len(layer) * height, *rest]))

    def add_gradient(self, loss: Tensor) -> None:
        """To `gradient`. No other parameter that `loss` depends on gets one."""
        loss.backward(inputs=self.parameters)

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views, by parameter, of a vector that is laid out like `values`."""
        return {name: self._part(vector, name, shape) for name, shape in self.shapes.items()}

    def state_dict(self) -> dict[str, Tensor]:
        return self.split(self.values)

    def _part(self, vector: Tensor, name: str, shape: torch.Size) -> Tensor:
        return vector[self.offsets[name] : self.offsets[name] + shape.numel()].view(shape)

    def _view(self, name: str, shape: torch.Size) -> nn.Parameter:
        parameter = nn.Parameter(self._part(self.values, name, shape))
        parameter.grad = self._part(self.gradient, name, shape)
        self.parameters.append(parameter)
        return parameter
