"""From the `device` setting to one torch device, with the reason. Never a fallback."""

import os
from dataclasses import dataclass

import torch

from runner.errors import InputError


@dataclass(frozen=True)
class Choice:
    device: torch.device
    reason: str

    @property
    def name(self) -> str:
        return str(self.device) if self.device.type == "cuda" else self.device.type


def resolve_device(setting: str) -> Choice:
    if setting == "cpu":
        return Choice(torch.device("cpu"), "as asked")
    if setting == "simulated":
        return Choice(_simulated(), "as asked; it computes on the CPU under CUDA's rules")
    index = int(setting.partition(":")[2] or 0)
    obstacle = _cuda_obstacle(index)
    if obstacle is None:
        why = "CUDA is usable" if setting == "auto" else "as asked"
        return Choice(torch.device("cuda", index), f"{why}; {torch.cuda.get_device_name(index)}")
    cause, remedy = obstacle
    if setting == "auto":
        return Choice(torch.device("cpu"), cause)
    raise InputError(f"device={setting} cannot be used: {cause}. {remedy}, or pass device=cpu.")


def free_memory(device: torch.device) -> int | None:
    """Free bytes on a device that has memory of its own."""
    if device.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _cuda_obstacle(index: int) -> tuple[str, str] | None:
    """What keeps this GPU from working, as (cause, remedy)."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a CPU-only build", "Install a CUDA build of torch"
    if not torch.cuda.is_available():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f" (CUDA_VISIBLE_DEVICES is '{visible}')"
        return (
            f"torch supports CUDA but finds no GPU{hint}",
            "Check the driver with nvidia-smi and that this job was given a GPU",
        )
    count = torch.cuda.device_count()
    if index >= count:
        names = ", ".join(f"cuda:{i}" for i in range(count))
        return f"there is no GPU with index {index}, only {names}", "Choose one of those"
    try:
        torch.ones(1, device=torch.device("cuda", index)).add_(1).item()
    except RuntimeError as error:
        return (
            f"GPU {index} fails a test computation ({str(error).splitlines()[0]})",
            "Free the GPU or install a torch that supports it",
        )
    return None


def _simulated() -> torch.device:
    # Imported here because importing it changes torch for the rest of the process.
    from runner.devices import simulated

    # Autograd makes its threads at the first backward pass, and has none for a later device.
    torch.autograd.set_multithreading_enabled(False)
    return simulated.DEVICE
