import gc
import os
import signal
from pathlib import Path

import pytest
import torch

from runner.system.console import log
from runner.system.garbage import collect_less_often

# Child processes find the test environments as `tasks:Name-v0`.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
)
os.environ.pop("MLFLOW_TRACKING_URI", None)
torch.set_num_threads(1)
collect_less_often()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")


def pytest_configure(config):
    if config.getoption("--require-gpu") and not torch.cuda.is_available():
        raise pytest.UsageError(f"--require-gpu: torch {torch.__version__} finds no CUDA device")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Once the simulated device is loaded, torch takes it for the process's one accelerator."""
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if not torch.cuda.is_available():
        reason = "needs a CUDA device; see `make test-gpu`"
    elif len(on_gpu) < len(items):
        reason = "CUDA tests need a process of their own: run `make test-gpu`"
    else:
        return
    for item in on_gpu:
        item.add_marker(pytest.mark.skip(reason=reason))


def pytest_collection_finish():
    """What has been imported stays for good, so the garbage collector need not search it."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_launch_folder_and_log(tmp_path, monkeypatch):
    """Nothing is written into the checkout, and a command's log set-up does not outlive it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
