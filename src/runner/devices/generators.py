"""The global random generators of Python, NumPy and torch."""

# Users' environments and SB3 draw from NumPy's legacy global generator, so it must be managed.
# ruff: noqa: NPY002

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def device_generator(device: torch.device) -> torch.Generator:
    """The one to pass around. It is torch's default, because SB3 can be given no other."""
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.default_generator


def seed_generators(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    device_generator(device).manual_seed(seed)


def generator_states(device: torch.device) -> dict[str, Any]:
    """The long parts are arrays, which a checkpoint stores far faster than lists."""
    (version, words, gauss), (name, keys, *rest) = random.getstate(), np.random.get_state()
    states = {
        "python": (version, np.array(words, np.int64), gauss),
        "numpy": (name, np.array(keys, np.int64), *rest),
        "torch": torch.get_rng_state(),
    }
    if device.type == "cuda":
        states["cuda"] = torch.cuda.get_rng_state(device)
    return states


def restore_generators(states: dict[str, Any], device: torch.device) -> None:
    """States saved on another kind of device leave the GPU's generator as it was seeded."""
    version, words, gauss = states["python"]
    name, keys, place, has_gauss, cached = states["numpy"]
    random.setstate((version, tuple(np.asarray(words).tolist()), gauss))
    np.random.set_state((name, np.asarray(keys, np.uint32), place, has_gauss, cached))
    torch.set_rng_state(states["torch"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"], device)


@contextmanager
def own_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Freshly seeded generators inside; outside, the streams go on as if nothing had happened."""
    states = generator_states(device)
    seed_generators(seed, device)
    try:
        yield
    finally:
        restore_generators(states, device)
