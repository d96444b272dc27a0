import joblib
import pytest
import torch

from runner.devices import threads
from runner.runs.folder import RunFolder
from running import finish, tiny

VARIABLES = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", threads.CORES_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


def test_the_tightest_of_the_machine_slurm_and_a_sweeps_share_counts(monkeypatch):
    assert threads.usable_cores() == 16
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert threads.usable_cores() == 3
    monkeypatch.setenv(threads.CORES_VARIABLE, "2")
    assert threads.usable_cores() == 2


def test_only_large_networks_get_more_than_one(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    finish("small", *tiny(), "learner.net_arch=[64,64]", "learner.batch_size=128")
    finish("large", *tiny("bc"), "learner.net_arch=[512,512]", "learner.batch_size=256")
    finish("asked", *tiny(), "threads=2")
    counts = [RunFolder(name).read_info().threads for name in ("small", "large", "asked")]
    assert counts == [1, 2, 2]


@pytest.mark.parametrize("name", VARIABLES)
@pytest.mark.parametrize("value, expected", [("1", 1), ("3,2", 3), ("64", 8), ("", 8), ("0", 8)])
def test_a_variable_caps_the_default(name, value, expected, monkeypatch):
    monkeypatch.setenv(name, value)
    assert threads.default_threads(10**12, torch.device("cpu")) == expected
