import os

import pytest
import torch

from runner.devices import threads
from runner.runs.folder import RunFolder
from running import finish, tiny

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", threads.CORES_VARIABLE):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "membership, files, expected",
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, 3),
        (
            "4:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_cgroup_quotas(membership, files, expected, tmp_path):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.usable_cores(tmp_path) == expected


def test_affinity_and_slurm(tmp_path, monkeypatch):
    assert threads.usable_cores(tmp_path) == 16
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert threads.usable_cores(tmp_path) == 3


def test_only_large_networks_get_more_than_one(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    finish("small", *tiny(), "learner.net_arch=[64,64]", "learner.batch_size=128")
    finish("large", *tiny("bc"), "learner.net_arch=[512,512]", "learner.batch_size=256")
    finish("asked", *tiny(), "threads=2")
    counts = [RunFolder(name).read_info()["threads"] for name in ("small", "large", "asked")]
    assert counts == [1, 2, 2]
