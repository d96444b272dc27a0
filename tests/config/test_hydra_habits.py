"""What Hydra's users expect to work."""

import json
import os
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from stable_baselines3 import PPO, SAC

import runner
from runner.cli.main import COMMANDS, HELP, main
from runner.config.compose import compose
from runner.runs.folder import RunFolder
from running import custom, finish, tiny

MY_HOPPER = "# @package _global_\nenv: {id: Hopper-v5}\n"


@pytest.fixture
def seen(monkeypatch):
    """The variable COLOUR and the working folder, as each Watching-v0 finds them."""
    seen = set()

    def make():
        seen.add((os.environ.get("COLOUR"), Path.cwd()))
        return PendulumEnv()

    spec = gymnasium.envs.registration.EnvSpec("Watching-v0", make, max_episode_steps=200)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return seen


def test_a_value_can_refer_to_hydras_own_settings():
    config = compose(["demos.path=${hydra:runtime.cwd}/d.npz"])
    assert config.demos.path == f"{Path.cwd()}/d.npz"


def test_env_set_and_chdir_hold_during_a_run_and_no_longer(seen, tmp_path, capsys):
    job = ["hydra.job.env_set.COLOUR=red", "hydra.job.chdir=true"]
    assert main([*tiny(), "env.id=Watching-v0", "hydra.run.dir=run", *job]) == 0
    assert main(["resume=run", "total_steps=50", *job]) == 0
    assert seen == {("red", tmp_path / "run")}
    assert (os.environ.get("COLOUR"), Path.cwd()) == (None, tmp_path)

    assert main(["resume=run", "total_steps=52"]) == 0
    assert "began with hydra.job.env_set.COLOUR, hydra.job.chdir" in capsys.readouterr().err


def test_after_chdir_the_demonstrations_are_still_found_in_the_launch_folder():
    words = [*tiny(), *custom("Hover", 2), "demos.path=Hover.npz", "hydra.job.chdir=true"]
    assert main([*words, "hydra.run.dir=run"]) == 0
    assert RunFolder("run").read_config().demos.path == str(Path("Hover.npz").absolute())


def test_inspect_takes_a_config_dir(write, capsys):
    write(
        "env/pole", "# @package _global_\nenv: {id: CartPole-v1}\ndemos:\n  path: bundled:cartpole"
    )
    assert main(["inspect", "--config-dir", "conf", "env=pole", "json=true"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["env"], summary["fits"]) == ("CartPole-v1", True)


def test_the_users_file_wins_over_tuned_values_and_the_command_line_over_both(write):
    write(
        "env/mine",
        MY_HOPPER + "total_steps: 777\nalgo: {discriminator: {updates: 3}}",
    )
    words = ["--config-dir=conf", "env=mine", "learner=ppo"]
    discriminator = compose(words).algo.discriminator
    assert (discriminator.updates, discriminator.batch_size) == (3, 256)  # tuned: 20 and 256
    assert compose([*words, "algo.discriminator.updates=5"]).algo.discriminator.updates == 5
    write("env/mine", MY_HOPPER + "total_steps: 777")
    assert compose([*words, "algo=bc"]).total_steps == 777  # tuned: 5,000


@pytest.mark.parametrize("learner, critic, loader", [("sac", "qf", SAC), ("ppo", "vf", PPO)])
def test_net_arch_takes_sb3s_mapping(learner, critic, loader):
    words = [word for word in tiny("gail", learner) if "net_arch" not in word]
    finish("run", *words, f"learner.net_arch={{pi:[32],{critic}:[48,48]}}")
    assert loader.load("run/policy.zip").policy.net_arch == {"pi": [32], critic: [48, 48]}


def test_the_other_learners_name_for_the_critic_is_refused():
    with pytest.raises(runner.InputError, match="the keys pi and qf"):
        compose(["learner.net_arch={pi:[32],vf:[48]}"])


@pytest.mark.parametrize("command", [*COMMANDS, "resume"])
def test_each_command_has_its_own_help(command, capsys):
    assert main([command, "--help"]) == 0
    out = capsys.readouterr().out
    assert f"Usage: python -m runner {command}" in out
    assert out != HELP


def test_dir_lists_the_api():
    names = {"train", "resume", "Run", "InputError", "RunError", "Algorithm", "Learner"}
    assert names <= set(dir(runner))
    renamed = [name for name in dir(runner) if getattr(runner, name).__name__ != name]
    assert renamed == ["Count", "CountOrZero"]  # type aliases have no name of their own
