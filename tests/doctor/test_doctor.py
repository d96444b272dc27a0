import json
import random

import pytest
import torch

from runner.algos.adversarial import Adversarial
from runner.cli.main import main
from runner.devices.resolve import resolve_device
from runner.diagnostics.checks import Examination
from runner.diagnostics.diagnosis import Finding, advise
from runner.diagnostics.draws import DrawnOnCpu
from runner.training import loop
from running import ACCELERATORS, command, marked, options

ONE_PAIR = ["doctor", "algo=gail", "learner=sac"]


@pytest.fixture
def failures(capsys, monkeypatch):
    """Runs the checks of one pair on the simulated device, and gives the errors by check."""
    monkeypatch.setattr(Examination, "steps_per_second", lambda *_: 1.0)

    def run():
        assert main([*ONE_PAIR, "device=simulated", "json=true"]) == 1
        found = json.loads(capsys.readouterr().out)
        assert not found["ok"] and "Do not train on simulated" in found["advice"]
        return found["findings"][0]["errors"]

    return run


@pytest.mark.slow
@pytest.mark.parametrize("device", [marked(name) for name in ("cpu", "cuda")])
def test_every_algorithm_and_learner_passes(device):
    """On the CPU, test_matrix.py already repeats and resumes every pair."""
    algos = ["gail"] if device == "cpu" else options("algo")
    done = command("doctor", f"device={device}", "json=true", *["algo=gail"] * (device == "cpu"))
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert found["versions"]["torch"] == torch.__version__
    examined = [finding for finding in found["findings"] if not finding["refusal"]]
    assert {finding["algo"] for finding in examined} == set(algos)
    assert {finding["learner"] for finding in examined} == set(options("learner"))
    for finding in examined:
        expected = {"placement", "repeat", "resume"}
        expected |= set() if device == "cpu" else {"update", "to_cpu"}
        expected |= {"graphs"} if device == "cuda" else set()
        assert {name for name, state in finding["checks"].items() if state == "ok"} == expected
        assert all(finding["steps_per_second"][each] > 0 for each in ("cpu", found["device"]))


def test_the_table_has_the_checks_the_speed_and_advice(capsys, tmp_path):
    assert main([*ONE_PAIR, "device=cpu"]) == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "placement update repeat resume to_cpu graphs cpu steps/s" in out
    assert "gail sac ok - ok ok - - " in out and "Every check passed on cpu" in out
    assert list(tmp_path.iterdir()) == []


def move_the_buffer(algorithm):
    tensors = algorithm.learner.buffer.storage.tensors
    tensors["rows"] = tensors["rows"].cpu()


def move_the_discriminator(algorithm):
    for layer in algorithm.discriminator.network.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight = torch.nn.Parameter(layer.weight.detach().cpu())


@pytest.mark.parametrize("move", [move_the_discriminator, move_the_buffer])
def test_a_part_on_the_wrong_device_fails_it(move, failures, monkeypatch):
    def build(self, build=Adversarial.build):
        build(self)
        if self.device.type != "cpu":
            move(self)

    monkeypatch.setattr(Adversarial, "build", build)
    ((check, error),) = failures().items()
    assert check == "placement" and "cpu" in error


@pytest.mark.parametrize(
    "factor, failed",
    [
        (lambda: 0.9, {"update"}),
        (lambda: 1 - 1e-5 * random.SystemRandom().random(), {"repeat", "resume"}),
    ],
)
@pytest.mark.slow
def test_a_wrong_kernel_is_told_from_one_that_only_rounds_at_random(
    factor, failed, failures, monkeypatch
):
    resolve_device("simulated")
    from runner.devices import simulated

    def compute(op, args, kwargs, compute=simulated._on_cpu):
        result = compute(op, args, kwargs)
        return result.mul_(factor()) if op.__name__.startswith("tanh") else result

    monkeypatch.setattr(simulated, "_on_cpu", compute)
    assert failures().keys() == failed


@pytest.mark.slow
def test_a_resume_that_loses_state_is_found(failures, monkeypatch):
    monkeypatch.setattr(loop, "restore_generators", lambda *_: None)
    assert failures().keys() == {"resume"}


@pytest.mark.parametrize("name", ACCELERATORS)
def test_a_device_draws_the_cpus_numbers_whatever_generator_it_is_given(name):
    def draws(device, generator):
        torch.default_generator.manual_seed(1)
        given = {"device": device, "generator": generator}
        filled, out = torch.empty(2, 20, device=device)
        filled.normal_(generator=generator)
        torch.rand(20, generator=generator, out=out)
        choice = torch.multinomial(out, 3, generator=generator)
        return [filled, out, choice, torch.randint(99, (5,), **given), torch.randperm(9, **given)]

    device, expected = resolve_device(name).device, draws("cpu", None)
    with DrawnOnCpu():
        found = draws(device, torch.Generator(device if name == "cuda" else "cpu").manual_seed(2))
    assert {tensor.device for tensor in found} == {device}
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


@pytest.mark.parametrize(
    "speeds, errors, advice",
    [
        ({"cuda:0": 10, "graphs": 50}, {}, "0.5 times the CPU's speed, so use device=cpu"),
        ({"cuda:0": 50, "graphs": 300}, {}, "3 times the CPU's speed, so use device=cuda:0"),
        ({"cuda:0": 300}, {"graphs": ""}, "Add learner.cuda_graph=false"),
        ({"cuda:0": 300}, {"graphs": "", "update": ""}, "Do not train on cuda:0, and use the CPU"),
    ],
)
def test_the_advice_follows_from_the_findings(speeds, errors, advice):
    assert advice in advise("cuda:0", [Finding("gail", "sac", {}, speeds | {"cpu": 100}, errors)])


@pytest.mark.parametrize("word", ["device=cuda:99", "device=gpu", "algo=gale", "learner=ddpg"])
def test_bad_input_is_refused(word, capsys):
    assert main(["doctor", word]) == 2
    assert word in capsys.readouterr().err
