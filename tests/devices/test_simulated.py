"""The simulated device refuses what CUDA refuses, and so finds faults that the CPU hides."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from runner.algos.discriminator.networks import GailNetwork
from runner.data import buffer
from runner.devices.graphs import Graphs
from runner.devices.resolve import resolve_device
from runner.learners import update
from runner.learners.sac.learner import Sac
from runner.learners.sac.update import SacUpdate
from runner.nn.normaliser import Normaliser
from running import ACCELERATORS, SCARCE_RECIPE, assemble, finish, tiny, train


@pytest.fixture
def traffic():
    from runner.devices.simulated import traffic

    traffic.clear()
    return traffic


@pytest.fixture(params=ACCELERATORS)
def ones(request):
    """On a GPU the same tests run on CUDA, which shows that these rules are CUDA's."""
    return torch.ones(3, device=resolve_device(request.param).device)


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(3).mul_(x),
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.cat([x, torch.ones(1)]),
        lambda x: torch.nn.Linear(3, 1)(x[None]),
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: torch.ones(3)[x.long()],
    ],
)
def test_mixing_with_cpu_tensors_is_refused(ones, mix):
    with pytest.raises(RuntimeError, match="device"):
        mix(ones)


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda x: x.numpy(), lambda x: np.ones(3) - x.detach().numpy()]
)
def test_numpy_needs_a_move(ones, convert):
    with pytest.raises(TypeError, match=r"Use Tensor\.cpu"):
        convert(ones)


def test_scalars_copies_and_cpu_indices_are_allowed(ones):
    assert (ones * torch.tensor(2.0)).tolist() == [2, 2, 2]
    assert ones.copy_(torch.arange(3.0))[torch.tensor([2, 0])].tolist() == [2, 0]
    assert torch.zeros(3).copy_(ones).tolist() == [0, 1, 2]
    assert torch.arange(3, device=ones.device).cpu().numpy().tolist() == [0, 1, 2]


def test_an_optimiser_built_before_the_move_trains_the_moved_module(ones):
    layer = torch.nn.Linear(3, 1)
    optimiser = torch.optim.SGD(layer.parameters(), lr=1.0)
    before = layer.bias.item()
    layer.to(ones.device)(ones).backward()
    optimiser.step()
    assert layer.bias.item() == pytest.approx(before - 1)


def test_copies_and_reads_are_counted(traffic):
    x = torch.ones(3).to(resolve_device("simulated").device)
    assert +traffic == {"to_device": 1}
    x.cpu(), x.sum().item(), bool(x[0] > 0)
    assert +traffic == {"to_device": 1, "to_host": 1, "host_reads": 2}


def after_warm_up(*words):
    algorithm, envs = assemble(*words, "device=simulated")
    while not algorithm.learner.rounds:
        algorithm.advance(envs, 1.0)
    return algorithm, envs


@pytest.mark.parametrize(
    "words", [tiny(), tiny("airl"), [*tiny(), "algo.bc_weight=1"], [*tiny(), *SCARCE_RECIPE]]
)
def test_an_update_never_involves_the_host(words, traffic):
    algorithm, _ = after_warm_up(*words)
    traffic.clear()
    algorithm.discriminator.update()
    algorithm.learner.update(0.5)
    assert +traffic == {}


def test_nor_does_ppos(traffic):
    algorithm, _ = after_warm_up(*tiny("gail", "ppo"))
    traffic.clear()
    algorithm.learner.updater.run(1e-3)
    assert not +traffic


def test_metrics_cost_one_copy_a_logging_interval(traffic):
    copies = {}
    for every in (2, 48):
        traffic.clear()
        finish(f"every{every}", *tiny(), "device=simulated", f"log.every={every}")
        copies[every] = traffic["to_host"], traffic["host_reads"]
    # Steps 32, 34, ... 46 have losses to read, and only the first run logs them.
    assert copies[2] == (copies[48][0] + 8, copies[48][1])


@pytest.mark.parametrize(
    "words",
    [
        [*tiny(), *SCARCE_RECIPE],
        [*tiny(), "learner.gradient_steps=5", "algo.discriminator.updates=5"],
        [*tiny("gail", "ppo"), "learner.n_epochs=3", "learner.n_steps=10"],
    ],
)
def test_graphs_keep_their_shapes_and_addresses_and_stay_small(words, monkeypatch):
    """A CUDA graph needs the same operations on the same lasting tensors in every call."""
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves, tree_map

    class Trace(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.calls, self.made = [], {}

        def describe(self, value):
            if isinstance(value, torch.Generator):
                return value.device
            if not isinstance(value, torch.Tensor):
                return value
            address = value.backing.untyped_storage().data_ptr()
            place = "temporary" if address in self.made else address
            return place, value.shape, value.storage_offset()

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.calls.append((op, repr(tree_map(self.describe, (args, kwargs)))))
            result = op(*args, **(kwargs or {}))
            if not (op.is_view or op._schema.is_mutable):
                # They are kept, so that no address comes twice.
                for tensor in filter(torch.is_tensor, tree_leaves(result)):
                    self.made[tensor.backing.untyped_storage().data_ptr()] = tensor
            return result

    def graph(function, *arguments):
        with Trace() as trace:
            function(*arguments)
        traces[function, arguments].append(trace.calls)

    traces, most = defaultdict(list), 2
    monkeypatch.setattr(Graphs, "new", lambda *_: graph)
    monkeypatch.setattr(update, "_MOST_BATCHES", most)
    algorithm, envs = after_warm_up(*words)
    while (rounds := algorithm.learner.rounds) < 3:
        algorithm.advance(envs, 1 / rounds)
    assert 2 <= len(traces) <= 5
    for _warm_up, captured, *replayed in traces.values():
        assert len(captured) > 50 and replayed and all(each == captured for each in replayed)
        assert sum("fused_adam" in str(op) for op, _ in captured) <= 3 * most


def leave_discriminator(patch):
    patch.setattr(GailNetwork, "to", lambda self, device: self)


def leave_replay_buffer(patch):
    build = buffer.Buffer.__init__

    def on_cpu(self, *arguments):
        build(self, *arguments)
        if self.capacity == 48:
            self.storage.rows = self.storage.rows.cpu()

    patch.setattr(buffer.Buffer, "__init__", on_cpu)


def leave_normaliser(patch):
    build = Normaliser.__init__
    patch.setattr(Normaliser, "__init__", lambda s, m, d, _: build(s, m, d, torch.device("cpu")))


def scale_a_tensor(patch):
    explore = Sac.explore

    def scaled(self, observations):
        self.model.policy.scale_action(self.noise)
        return explore(self, observations)

    patch.setattr(Sac, "explore", scaled)


def forget_the_device(patch):
    run = SacUpdate.run

    def careless_step(self, rate, actor_share):
        self.noise.mul_(torch.ones(self.noise.shape))
        run(self, rate)

    patch.setattr(SacUpdate, "run", careless_step)


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize(
    "plant, location",
    [
        (leave_discriminator, "discriminator.network.scorer.mlp.0.weight (cpu)"),
        (leave_replay_buffer, "learner.buffer.filled.rows (cpu)"),
        (leave_normaliser, "normaliser.mean (cpu)"),
        (scale_a_tensor, "in scale_action"),
        (forget_the_device, "in careless_step"),
    ],
)
def test_a_planted_fault_passes_on_the_cpu_and_is_located_here(plant, location, monkeypatch):
    plant(monkeypatch)
    finish("cpu", *tiny())
    assert train("simulated", *tiny(), "device=simulated").status == "failed"
    assert location in Path("simulated/train.log").read_text()


def test_a_users_careless_network_is_located():
    words = [*tiny(), "learner.features_extractor_class=networks.Careless"]
    finish("cpu", *words)
    assert "same device" in train("simulated", *words, "device=simulated").error
    assert "networks.py" in Path("simulated/train.log").read_text()


@pytest.mark.slow
def test_it_loads_only_on_request_and_names_a_torch_that_lacks_it():
    script = """
import sys, torch, running
from runner.cli.main import main
running.finish("run", *running.tiny())
assert "runner.devices.simulated" not in sys.modules
del torch.utils.backend_registration._setup_privateuseone_for_python_backend
sys.exit(main(["device=simulated"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "needs torch's Python backend API" in done.stderr
