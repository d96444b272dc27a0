from contextlib import ExitStack

import pytest

from runner.devices import threads
from runner.sweeps.allocation import Allocation, allocate, gpu_names


@pytest.mark.parametrize(
    ("asked", "jobs", "workers", "each"),
    [(-1, 20, 8, 1), (-1, 2, 2, 4), (3, 20, 3, 2), (-2, 20, 7, 1), (16, 20, 16, 1), (-99, 5, 1, 8)],
)
def test_eight_cores_are_shared_out(asked, jobs, workers, each, monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    assert allocate(asked, jobs, False) == Allocation(workers, {"GAIL_RUNNER_CORES": str(each)})


def test_a_job_gets_the_gpu_that_another_has_left(tmp_path):
    allocation = Allocation(4, gpus=("2", "5"))

    def take(job):
        return job.enter_context(allocation.take("auto", tmp_path))["CUDA_VISIBLE_DEVICES"]

    with ExitStack() as staying, ExitStack() as leaving:
        assert [take(staying), take(leaving), take(staying), take(staying)] == ["2", "5", "2", "5"]
        leaving.close()
        assert take(staying) == "5"


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
def test_a_job_that_names_its_device_sees_every_gpu(device, tmp_path):
    with Allocation(2, gpus=("0", "1")).take(device, tmp_path) as variables:
        assert variables == {}


def test_only_the_gpus_that_the_user_made_visible_are_shared(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab,-1")
    assert gpu_names(2) == ("3", "GPU-ab")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert gpu_names(2) == ("0", "1")
