"""What only a real GPU can show."""

import subprocess
import sys

import pytest
import torch

from runner.errors import InputError
from runner.runs.folder import RunFolder
from running import (
    SCARCE_RECIPE,
    StopAfter,
    assemble,
    command,
    custom,
    finish,
    resume,
    tiny,
    train,
    without_times,
)

pytestmark = pytest.mark.gpu


def test_auto_takes_the_gpu_for_a_large_network_and_names_it():
    assert finish("small", *tiny(), "device=auto").device == "cpu"
    assert finish("run", *tiny(), "device=auto", "learner.net_arch=[1024,1024]").device == "cuda:0"
    assert RunFolder("run").read_info().hardware["gpu"] == torch.cuda.get_device_name(0)


def test_an_index_beyond_the_last_gpu_is_refused():
    with pytest.raises(InputError, match=r"no GPU with index 99, only cuda:0"):
        train("run", *tiny(), "device=cuda:99")


def test_hidden_gpus_are_told_from_a_cpu_build(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = command(*tiny(), "device=cuda")
    assert done.returncode == 2
    assert "finds no GPU (CUDA_VISIBLE_DEVICES is '')" in done.stderr


def test_a_replay_buffer_larger_than_the_gpu_is_refused():
    with pytest.raises(InputError, match=r"needs [\d.]+ TiB, and the free memory on cuda:0 is"):
        train(
            "run", *tiny(), "device=cuda", f"total_steps={10**12}", f"learner.buffer_size={10**12}"
        )


def test_a_cpu_run_never_starts_cuda():
    script = f"""
import torch, running
for fast in ("true", "false"):
    running.finish(fast, *{tiny()}, f"learner.fast={{fast}}")
assert not torch.cuda.is_initialized()
assert not torch._C._cuda_hasPrimaryContext(0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "algo, extra",
    [
        ("gail", []),
        ("gail", ["algo.bc_weight=0.5"]),
        ("gail", SCARCE_RECIPE),
        ("airl", []),
        ("rl", []),
        ("iq", []),
    ],
)
def test_graph_replay_is_the_eager_run_and_resumes_exactly(algo, extra):
    words = [*tiny(algo), *custom("Reach", 3), *extra, "device=cuda", "determinism=strict"]
    words += ["total_steps=200", "learner.lr_decay=0.5"]
    eager = finish("eager", *words, "learner.cuda_graph=false")
    graphed = finish("graphed", *words, "learner.cuda_graph=true")
    assert [RunFolder(name).read_info().cuda_graph for name in ("eager", "graphed")] == [
        False,
        True,
    ]
    assert graphed.weights_sha256 == eager.weights_sha256
    assert without_times("graphed") == without_times("eager")
    train("broken", *words, "learner.cuda_graph=true", stop=StopAfter(90))
    assert resume("broken").weights_sha256 == eager.weights_sha256


@pytest.mark.parametrize("algo", ["gail", "airl"])
def test_updates_never_make_the_host_wait(algo):
    algorithm, envs = assemble(*tiny(algo), "device=cuda", "learner.cuda_graph=false")
    while not algorithm.learner.rounds:
        algorithm.advance(envs, 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        algorithm.discriminator.update()
        algorithm.learner.update(1.0)
        with pytest.raises(RuntimeError, match="synchroniz"):
            algorithm.discriminator.absorbing_score.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_the_headline_command_learns(learner):
    done = command("algo=gail", f"learner={learner}", "device=cuda", "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    result = RunFolder("run").read_result()
    assert result.score >= 0.9
    assert result.mlflow_run_id
