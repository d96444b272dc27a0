"""The check, before the first step, that every tensor is on the run's device."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from runner.errors import RunError


def named_tensors(tree: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in nested mappings, sequences and modules, under dotted names."""
    if isinstance(tree, torch.Tensor):
        yield name, tree
        return
    if isinstance(tree, torch.nn.Module):
        tree = dict(tree.named_parameters()) | dict(tree.named_buffers())
    if isinstance(tree, list | tuple):
        tree = dict(enumerate(tree))
    if isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from named_tensors(branch, f"{name}.{key}" if name else str(key))


def check_placement(parts: Mapping[str, Any], device: torch.device) -> None:
    strays = [
        f"{name} ({tensor.device})"
        for name, tensor in named_tensors(parts)
        if tensor.device != device
    ]
    if strays:
        raise RunError(
            f"These tensors are not on {device}: {', '.join(strays)}. "
            "Create them with device=..., or move them there."
        )
