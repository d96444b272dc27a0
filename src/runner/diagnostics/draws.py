"""The same random numbers on every device, so that their results can be compared."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class DrawnOnCpu(TorchDispatchMode):
    """Inside, every random operation uses the CPU's default generator. A GPU's is unlike it."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        device = kwargs.get("device") or (tensors[0].device if tensors else "cpu")
        on_cpu = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
        on_cpu = tree_map_only(torch.device, lambda _: torch.device("cpu"), on_cpu)
        cpu_args, cpu_kwargs = tree_map_only(torch.Generator, lambda _: None, on_cpu)
        drawn = op(*cpu_args, **cpu_kwargs)
        if op._schema.is_mutable:
            return (kwargs["out"] if "out" in kwargs else args[0]).copy_(drawn)
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), drawn)
