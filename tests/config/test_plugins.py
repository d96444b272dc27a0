"""A user's algorithm or learner arrives as the built-in ones do, with settings of its own."""

import shutil
from pathlib import Path

import pytest

from runner.cli.main import main
from runner.config.compose import compose
from runner.runs.folder import RunFolder
from running import assemble, finish, tiny, train

CONSTANT = "_target_: config.plugins.Constant\nname: constant\nbonus: 2.0\n"
FROM_FILE = ["--config-dir=conf", *tiny("constant")]


def test_an_algorithm_trains_and_resumes_exactly_without_its_config_files(write):
    write("algo/constant", CONSTANT)
    whole = finish("whole", *FROM_FILE, "total_steps=64")
    assert main([*FROM_FILE, "hydra.run.dir=run"]) == 0
    assert RunFolder("run").read_info().source.config_dirs == [str(Path("conf").absolute())]
    shutil.rmtree("conf")
    assert main(["resume=run", "total_steps=64"]) == 0
    assert RunFolder("run").read_result().weights_sha256 == whole.weights_sha256
    assert RunFolder("run").read_config().algo.bonus == 2
    # A round of updates follows every second step from 32 to 64.
    assert RunFolder("run").read_metrics()[-1]["constant/rounds"] == 17


def test_a_target_on_the_command_line_takes_its_own_keys_and_drops_the_default_algorithms():
    algo = compose(["algo._target_=config.plugins.Constant", "algo.bonus=3"]).algo
    assert algo.model_dump() == {
        "_target_": "config.plugins.Constant",
        "name": "constant",
        "bonus": 3,
    }


@pytest.mark.parametrize(
    "file, words, message",
    [
        (CONSTANT, ["algo.bonsu=1"], "Did you mean algo.bonus?"),
        (CONSTANT + "bonsu: 1", [], "algo.bonsu is not a setting. Did you mean algo.bonus?"),
        (CONSTANT, ["algo.bonus=much"], "algo.bonus='much' is not allowed"),
        ("name: constant", [], "algo._target_ is missing"),
        ("_target_: nowhere.Mine", [], "cannot import 'nowhere.Mine'"),
        ("_target_: pathlib.Path", [], "Name a subclass of runner.Algorithm"),
        ("_target_: runner.learners.sac.Sac", [], "Name a subclass of runner.Algorithm"),
        ("_target_: config.plugins.Unfinished", [], "lacks objective"),
    ],
)
def test_a_mistake_is_refused_before_training(file, words, message, write, capsys):
    write("algo/constant", file)
    assert main([*FROM_FILE, *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("outputs/*/*"))


def test_a_reward_of_the_wrong_shape_fails_the_run():
    result = train("run", *tiny("rl"), "algo._target_=config.plugins.Column")
    assert result.status == "failed"
    assert "Return one number for each" in result.error


def test_a_learner_gets_its_own_settings_and_does_the_updates(write, capsys):
    write(
        "learner/scaled",
        "# @package _global_\ndefaults: [sac, _self_]\n"
        "learner: {_target_: config.plugins.ScaledSac, name: scaled, rate_scale: 0.5}",
    )
    words = ["--config-dir=conf", *tiny("rl"), "learner=scaled"]
    scaled = finish("scaled", *words, "learner.learning_rate=2e-3")
    plain = finish("plain", *tiny("rl"), "learner.learning_rate=1e-3")
    assert scaled.weights_sha256 == plain.weights_sha256
    assert main(["evaluate", "run=scaled"]) == 0
    assert main([*words, "learner.rate_scael=1"]) == 2
    assert "Did you mean learner.rate_scale?" in capsys.readouterr().err


def test_an_algorithms_own_actor_loss_trains_the_actor():
    sizes = []
    for name in ("Constant", "Shy"):
        algorithm, envs = assemble(*tiny("rl"), f"algo._target_=config.plugins.{name}")
        algorithm.learner.model.actor.mu.bias.detach().fill_(1)
        while not algorithm.learner.rounds:
            algorithm.advance(envs, 1.0)
        sizes.append(algorithm.learner.model.actor.mu.bias.grad.item())
    assert sizes[1] - sizes[0] == pytest.approx(100 * 2, abs=0.01)


@pytest.mark.parametrize("fast", [True, False])
def test_build_may_use_the_learner_and_the_experts_rows(fast):
    words = ["algo._target_=config.plugins.Replaying", "learner.n_steps=1", f"learner.fast={fast}"]
    algorithm, envs = assemble(*tiny("rl"), *words)
    while not algorithm.learner.rounds:
        algorithm.advance(envs, 1.0)
    assert algorithm.learner.sampler.drawn.rewards.tolist() == [7] * 2 + [0] * 14
    assert algorithm.metrics()["replaying/own"] == 0


@pytest.mark.parametrize("learner, bias", [("sac", "critic.qf0.4"), ("ppo", "value_net")])
def test_an_algorithms_own_critic_loss_trains_the_critics(learner, bias):
    """With values of 0, the mean of (value − 2)² has the slope −4. SAC's two critics share it."""
    slopes = []
    for target in ("runner.algos.gail.Gail", "config.plugins.Opinionated"):
        words = [f"algo._target_={target}", "learner.learning_rate=1e-30", "algo.absorbing=false"]
        words += ["learner.max_grad_norm=1e9"] * (learner == "ppo")
        algorithm, envs = assemble(*tiny("gail", learner), *words)
        layer = algorithm.policy.network.get_submodule(bias)
        for parameter in layer.parameters():
            parameter.detach().zero_()
        while not algorithm.learner.rounds:
            algorithm.advance(envs, 1.0)
        slopes.append(layer.bias.grad.item())
    assert slopes[1] - slopes[0] == pytest.approx(-2 if learner == "sac" else -4, abs=1e-4)


@pytest.mark.parametrize("algo", ["gail", "airl", "iq", "pwil", "sqil"])
def test_the_reward_is_there_before_the_learner(algo):
    built, _ = assemble(*tiny(algo))
    early = type(built)(built.settings, built.setup, built.expert)
    objective, batch = early.objective(), built.expert.buffer.storage[:2]
    assert not hasattr(early, "learner")
    assert (objective.arrival_reward or objective.rewards)(batch).isfinite().all()
    assert not built.expert.buffer.storage.reward.any()
