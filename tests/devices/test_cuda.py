"""What only a real GPU can show."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from batched_tasks import expert_episodes
from goal_tasks import recorded
from runner.algos.gail import Gail
from runner.devices.graphs import Graphs
from runner.devices.transfer import to_device
from runner.errors import InputError
from runner.runs.folder import RunFolder
from runner.runs.record import Clone
from running import (
    PAIRS,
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


def check_graphs(words, replayed, stop_after=90):
    words = [*words, "device=cuda", "total_steps=200", "learner.lr_decay=0.5"]
    eager = finish("eager", *words, "learner.cuda_graph=false")
    graphed = finish("graphed", *words)
    assert (eager.cuda_graphs, graphed.cuda_graphs) == (None, replayed)
    assert graphed.weights_sha256 == eager.weights_sha256
    assert without_times("graphed") == without_times("eager")
    assert 0 < train("broken", *words, stop=StopAfter(stop_after)).steps < 200
    assert resume("broken").weights_sha256 == eager.weights_sha256


@pytest.mark.parametrize("algo, learner", PAIRS)
def test_graph_replay_is_the_eager_run_and_resumes_exactly(algo, learner):
    replayed = ["cloning"] if algo in ("bc", "dagger") else ["learner"]
    replayed = ["discriminator", *replayed] if algo in ("gail", "airl") else replayed
    start = [] if algo in ("bc", "rl") else ["algo.bc_start_steps=0"]
    check_graphs([*tiny(algo, learner), *custom("Reach", 3), *start], replayed)


@pytest.mark.parametrize(
    "learner, task, extra",
    [
        ("sac", "Reach", []),
        ("sac", "Corridor", []),
        ("sac", "Cockpit", []),
        ("sac", "Cockpit", ["learner.image_encoder=separate"]),
        ("ppo", "Joystick", ["algo.bc_weight=1"]),
        ("ppo", "Pixels", ["algo.bc_weight=1"]),
    ],
)
def test_the_cloned_start_and_other_spaces_are_captured_too(learner, task, extra):
    words = [*tiny("gail", learner), *custom(task, 3), "algo.bc_start_steps=4", *extra]
    check_graphs(words, ["cloning", "discriminator", "learner"])


def test_graphs_replay_the_recipe_without_cloning():
    check_graphs([*tiny(), *custom("Reach", 3), *SCARCE_RECIPE], ["discriminator", "learner"])


@pytest.mark.parametrize("updates", [67, 75])  # drawn one at a time, and 25 at a time
def test_graphs_replay_a_long_round_in_parts(updates):
    words = [*tiny(), *custom("Reach", 3), "learner.train_freq=25"]
    words += [f"learner.gradient_steps={updates}", f"algo.discriminator.updates={updates}"]
    check_graphs(words, ["discriminator", "learner"])


def test_graphs_replay_every_way_to_clone():
    clone = Clone((8, 8), 6, sparsity=0.01, robust=0.1, dropout=0.1, residual=True)
    words = [*tiny(), *recorded("Wheel", 10), "demos.actions=current", "algo.bc_start_steps=6"]
    found = []
    for graphs in ("false", "true"):
        own = "device=cuda", f"learner.cuda_graph={graphs}"
        algorithm, envs = assemble(*words, *own, clone=clone)
        algorithm.start(lambda: None)
        while algorithm.learner.rounds < 4:
            algorithm.advance(envs, 1.0)
        found.append(algorithm.policy.weights())
    assert algorithm.setup.graphs.replayed == {"cloning", "discriminator", "learner"}
    torch.testing.assert_close(*found, atol=0, rtol=0)


@pytest.mark.parametrize("style, learner", [("NEXT_STEP", "sac"), ("maniskill", "ppo")])
def test_graphs_replay_beside_a_simulator_on_the_gpu(style, learner):
    np.save("demos.npy", expert_episodes(), allow_pickle=True)
    words = [*tiny("gail", learner), "env=custom", "env.id=batched_tasks:KeptDrift-v0"]
    words += ["env.vector=true", "env.n_envs=4", "env.probe_steps=20", "demos.path=demos.npy"]
    words += [f"env.kwargs.style={style}", "env.kwargs.device=cuda"]
    check_graphs(words, ["discriminator", "learner"], stop_after=50)


class Counting(Gail):
    calls = 0

    def reward(self, batch):
        Counting.calls += 1
        return super().reward(batch)


def test_a_plug_ins_python_runs_in_every_round(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "counting", sys.modules[__name__])
    result = finish("run", *tiny(), "device=cuda", "algo._target_=counting.Counting")
    assert (result.cuda_graphs, Counting.calls) == (None, 9)  # at steps 32, 34, ..., 48
    assert "Counting does not set capturable = True" in caplog.text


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


def test_an_array_may_change_once_it_is_sent_to_a_busy_gpu():
    for size in (4, 2**24):
        array = np.ones(size, np.float32)
        torch.cuda._sleep(10**8)
        tensor = to_device(array, torch.device("cuda"))
        array[:] = 0
        assert tensor.min().item() == 1


def test_another_thread_may_use_the_gpu_during_a_capture():
    total = torch.zeros((), device="cuda")

    def simulate():
        with torch.cuda.stream(torch.cuda.Stream()):
            return torch.ones(2**24, device="cuda").sum().item()

    def update():
        total.add_(1)
        assert other.submit(simulate).result() == 2**24

    graph = Graphs(total.device).new("update")
    with ThreadPoolExecutor(1) as other:
        for _ in range(3):
            graph(update)
    assert total.item() == 3


def test_the_first_replay_draws_the_eager_numbers_though_the_capture_lags(monkeypatch):
    noise, begin = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph.capture_begin

    def lagging(*args, **kwargs):
        torch.cuda._sleep(2 * 10**8)
        begin(*args, **kwargs)

    def update():
        torch.cuda._sleep(4 * 10**8)
        noise.uniform_()

    monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_begin", lagging)
    drawn = []
    for device in (None, noise.device):
        torch.cuda.manual_seed(0)
        graph = Graphs(device).new("update")
        for _ in range(2):
            graph(update)
        drawn.append(noise.tolist())
    assert drawn[0] == drawn[1]


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_the_headline_command_learns(learner):
    done = command("algo=gail", f"learner={learner}", "device=cuda", "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    result = RunFolder("run").read_result()
    assert result.score >= 0.9
    assert result.mlflow_run_id
