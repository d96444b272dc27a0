"""Status 2 and one message with cause and remedy, before any training."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from runner.cli.main import HELP, main
from runner.config.compose import compose
from running import PAIRS, command, finish, options, tiny

CASES = [
    (
        "learner.batchsize=3",
        "learner.batchsize is not a setting",
        "Did you mean learner.batch_size?",
    ),
    ("totl_steps=3", "totl_steps is not a setting", "Did you mean total_steps?"),
    ("+learner.foo=3", "learner.foo is not a setting", "Remove it"),
    ("learner=ppo learner.tau=0.1", "not a setting with learner=ppo", "--cfg job"),
    ("total_steps=-5", "total_steps=-5", "greater than or equal to 1"),
    ("total_steps=many", "total_steps='many'", "integer"),
    ("total_steps=true", "total_steps=True", "integer"),
    ("learner.gamma=1", "learner.gamma=1", "less than 1"),
    ("learner.ent_coef=auto_0", "learner.ent_coef", "auto"),
    ("learner.net_arch=64,64", "Ambiguous", "[a,b]"),
    ("evalute", "Cannot read the argument 'evalute'", "--help"),
    ("hydra.run.dir=/dev/null/run", "Cannot create /dev/null/run", "hydra.run.dir"),
    ("device=gpu", "device=gpu is not an option", "cuda:N"),
    ("env=ant", "env=ant is not an option", "env=custom"),
    ("env=custom", "env.id has no value", "Add env.id="),
    ("env=custom env.id=Nope-v0", "Nope-v0 is not a known environment", "module:Name-v0"),
    ("env=custom env.id=nowhere:Nope-v0", "No module named 'nowhere'", "module:Name-v0"),
    ("env.kwargs.mass=2", "unexpected keyword argument 'mass'", "env.kwargs"),
    ("env.wrappers=[os.system]", "is no Wrapper", "subclass"),
    ("env=custom env.id=Blackjack-v1 algo=rl", "Tuple", "FlattenObservation"),
    ("env=custom env.id=tasks:Joystick-v0 algo=rl", "SAC needs Box or Discrete", "learner=ppo"),
    ("algo=sqil learner=ppo", "replays them", "learner=sac"),
    ("algo=sqil learner.expert_share=0", "replays them", "learner.expert_share"),
    ("algo=iq learner=ppo", "soft Q functions", "learner=sac"),
    ("algo=iq learner.expert_share=0", "in every batch", "learner.expert_share"),
    ("algo=iq learner.n_steps=3", "one step of the critics", "learner.n_steps=1"),
    ("algo=pwil algo.state_only=true algo.bc_weight=1", "clones actions", "Drop one"),
    ("algo=pwil algo.most_pairs=true", "algo.most_pairs=True", "integer"),
    ("algo=dagger algo.updates=true", "algo.updates=True", "integer"),
    ("algo=dagger", "asks an expert", "algo.expert"),
    ("algo=dagger algo.expert=absent.zip", "absent.zip does not exist", "model.save"),
    ("env=custom env.id=Pendulum-v1", "needs demonstrations", "demos.path"),
    ("demos.path=absent.npz", "absent.npz", "demos.path"),
    ("demos.path=bundled:cartpole", "cartpole", "Pendulum-v1"),
    ("algo=airl algo.absorbing_state=last", "does not fit algo=airl", "absorbing_state=shared"),
    (
        "total_steps=1e12 learner.buffer_size=1e12",
        "TiB, and the free memory",
        "learner.buffer_size",
    ),
]


@pytest.mark.parametrize("words, cause, remedy", CASES, ids=[case[0] for case in CASES])
def test_is_refused_in_one_message(words, cause, remedy, capsys, tmp_path):
    assert main(words.split()) == 2
    out, err = capsys.readouterr()
    assert all(line.startswith("This run takes at most") for line in out.splitlines())
    assert err.startswith("Error: ")
    assert err.count("\n") == 1
    assert cause in err
    assert remedy in err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
@pytest.mark.slow
def test_cuda_never_falls_back(device):
    done = command(f"device={device}")
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: device={device} cannot be used")
    assert "Traceback" not in done.stderr


def test_a_new_run_never_overwrites_an_old_one(capsys):
    finish("run", *tiny())
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    assert main([*tiny(), "seed=1", "hydra.run.dir=run"]) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()} == before


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "runner", "--help"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, HELP)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "runner.cli.main" in imported
    assert not imported & {"torch", "mlflow", "hydra", "numpy"}


@pytest.mark.parametrize("group", ["algo", "learner", "env", "device", "determinism"])
def test_help_names_every_option(group):
    (line,) = [line for line in HELP.splitlines() if line.startswith(f"  {group} ")]
    assert [option for option in options(group) if option not in line] == []


@pytest.mark.parametrize("env", options("env"))
@pytest.mark.parametrize("learner", options("learner"))
@pytest.mark.slow
def test_every_preset_composes_and_the_command_line_wins(env, learner):
    for algo in (algo for algo, other in PAIRS if other == learner):
        words = [f"algo={algo}", f"learner={learner}", f"env={env}", "env.id=Any-v0"]
        config = compose([*words, "total_steps=77", "learner.gamma=0.5"])
        assert (config.algo.name, config.total_steps, config.learner.gamma) == (algo, 77, 0.5)
