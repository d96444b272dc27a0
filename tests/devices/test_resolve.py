"""The resolver's words. These stand in for the driver; test_cuda.py has the real one."""

import pytest
import torch

from runner.devices.resolve import resolve_device
from runner.errors import InputError


@pytest.mark.parametrize(
    "built, count, setting, cause",
    [
        (False, 0, "cuda", "is a CPU-only build"),
        (True, 0, "cuda", "supports CUDA but finds no GPU"),
        (True, 2, "cuda:2", "no GPU with index 2, only cuda:0, cuda:1"),
    ],
)
def test_a_missing_gpu_is_an_error_that_says_why(built, count, setting, cause, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    with pytest.raises(InputError, match=cause):
        resolve_device(setting)
    if not count:
        choice = resolve_device("auto")
        assert choice.name == "cpu"
        assert cause in choice.reason


def test_cpu_asks_cuda_nothing(monkeypatch):
    monkeypatch.delattr(torch.cuda, "is_available")
    assert resolve_device("cpu").device == torch.device("cpu")
