"""A run saves, scores and warns only as far as that is true."""

import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import runner
import tasks
from runner.cli.main import main
from runner.errors import InputError
from runner.policy.sb3_file import load_named_policy
from runner.runs.summary import summary
from running import QUIET, contents, custom, finish, resume, tiny, train

pytestmark = pytest.mark.slow


def by_default(*words):
    """`tiny`, but for the choice of the policy."""
    return [word for word in words if word != "policy.select=last"]


def test_fine_tuning_that_does_harm_saves_its_start_and_shows_it():
    task = custom("Hover", 5)
    clone = finish("clone", *tiny("bc"), *task, "total_steps=400")
    words = [*by_default(*tiny("rl")), *task, "init_from=clone", "total_steps=200"]
    words += ["learner.learning_rate=0.3", "learner.anchor_weight=0", "demos.path=null"]
    last = finish("last", *words, "policy.select=last")
    assert last.return_mean < 2 * clone.return_mean < 0
    assert "worse than the one in init_from" in last.advice[0]

    best = finish("best", *words)
    assert (best.policy_step, best.selected_by) == (0, "return")
    assert (
        best.return_mean == best.start["return_mean"] == pytest.approx(clone.return_mean, rel=1e-4)
    )
    assert re.search(r"highest return.*\n +policy +start", summary(best, Path("best")))


def test_the_return_picks_no_policy_that_imitates():
    finish("first", *tiny("airl"))
    learned = finish("learned", *by_default(*tiny("rl")), "reward_from=first")
    assert learned.selected_by == "last"
    for n, words in enumerate([[*tiny("rl"), "reward_from=first"], tiny("gail")]):
        result = finish(f"auto{n}", *words, "policy.select=auto", "policy.episodes=1")
        assert result.selected_by == "closest"


def test_a_clone_that_balances_the_pole_survives_fine_tuning():
    env, rows = gymnasium.make("InvertedPendulum-v5"), []
    for seed in range(3):
        rows.append({"obs": [env.reset(seed=seed)[0]], "actions": []})
        noise = np.random.default_rng(seed).normal(0, 0.15, 1000)
        for wobble in noise:
            rows[-1]["actions"].append([rows[-1]["obs"][-1] @ [0.5, 8, 0.8, 1.2] + wobble])
            rows[-1]["obs"].append(env.step(np.array(rows[-1]["actions"][-1]))[0])
    quiet = {"device": "cpu", "tracking.enabled": False, "eval.every": 0, "eval.episodes": 3}
    clone = runner.train("InvertedPendulum-v5", rows, quiet | {"algo": "bc"}, "clone")
    settings = quiet | {"algo": "rl", "init_from": clone, "total_steps": 3000}
    tuned = runner.train("InvertedPendulum-v5", None, settings, "tuned").result
    assert clone.result.return_mean == tuned.start["return_mean"] == tuned.return_mean == 1000


def test_the_reward_of_a_default_airl_run_teaches_a_new_learner():
    words = [*QUIET, "eval.every=0", "seed=1"]
    finish("first", "algo=airl", "policy.select=last", *words)
    assert finish("again", "algo=rl", "reward_from=first", *words).score > 0.8


@pytest.mark.parametrize(
    "recorded, words",
    [
        (
            25,
            [
                "env.kwargs.max_episode_steps=-1",
                "eval.random_return=-99",
                "eval.max_episode_steps=300",
            ],
        ),
        (25, []),
        (60, ["eval.max_episode_steps=99"]),
        (40, ["eval.max_episode_steps=20", "eval.random_return=-99"]),
    ],
)
def test_returns_over_different_numbers_of_steps_give_no_score(recorded, words, caplog):
    path = custom("Hover", 3, max_episode_steps=recorded)[:3]
    result = finish("run", *tiny("bc"), *path, "eval.random_return=-99", *words)
    assert result.score is None and result.expert_return > -99 and result.return_mean
    assert f"env.kwargs.max_episode_steps={recorded}" in caplog.text
    run = runner.load("run")
    assert run.evaluate().score is None
    alike = {"env.kwargs.max_episode_steps": recorded, "eval.max_episode_steps": 99}
    assert run.evaluate(settings=alike).score is not None


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward"])
def test_a_wrapper_that_rescales_as_it_goes_is_refused(name, capsys):
    wrapped = f"env.wrappers=[gymnasium.wrappers.{name}]"
    with pytest.raises(InputError, match=f"{name}, so every instance scales"):
        train("run", *tiny(), wrapped)
    for words in (["inspect"], ["record", "policy=tasks.any_expert", "out=d.npz"]):
        assert main([*words, "env=pendulum", wrapped]) == 2
        assert ("normalises observations already" in capsys.readouterr().err) == ("Obs" in name)


def test_dagger_resumes_only_with_the_expert_that_it_began_with():
    for seed in (1, 2):
        finish(f"expert{seed}", *tiny("bc"), f"seed={seed}")
    shutil.copy("expert1/policy.zip", "expert.zip")
    finish("run", *tiny("dagger"), "algo.expert=expert.zip")
    shutil.copy("expert2/policy.zip", "expert.zip")
    before = contents("run")
    with pytest.raises(InputError, match=r"expert\.zip\) is not the one that this run began with"):
        resume("run", total_steps=60)
    assert contents("run") == before
    assert resume("run", total_steps=60, **{"algo.expert": "expert1"}).steps == 60


def test_an_expert_function_counts_by_its_code_and_constants(monkeypatch):
    def write(text):
        Path("pilot.py").write_text(text)
        sys.modules.pop("pilot", None)

    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    code = "GAIN = 0.25\ndef damp(x): return -GAIN * x\ndef act(seen): return damp(seen[2:])\n"
    write(code)
    finish("run", *tiny("dagger"), "algo.expert=pilot.act")
    for old, new in (("0.25", "0.2"), ("-GAIN", "GAIN")):
        write(code.replace(old, new))
        with pytest.raises(InputError, match="not the one"):
            resume("run", total_steps=60)
    write(f"# A remark.\nOTHER = 1\n{code}")
    assert resume("run", total_steps=60).steps == 60
    sys.modules.pop("pilot")


@pytest.mark.parametrize(
    "kind, name, normalised",
    [(kind, "Pendulum-v1", each) for kind in (SAC, TD3, PPO) for each in (False, True)]
    + [(DQN, "CartPole-v1", False)],
)
def test_only_a_model_that_saw_normalised_observations_is_warned_of(kind, name, normalised, caplog):
    env = DummyVecEnv([lambda: gymnasium.make(name)])
    sizes = {"n_steps": 10, "batch_size": 10} if kind is PPO else {"buffer_size": 20}
    options = {"seed": 0, "policy_kwargs": {"net_arch": [4]}, **sizes}
    kind("MlpPolicy", VecNormalize(env) if normalised else env, **options).learn(10).save("m.zip")
    load_named_policy(Path("m.zip"), torch.device("cpu"))
    assert ("VecNormalize" in caplog.text) == normalised


class Mission(spaces.Space):
    """As MiniGrid's, it cannot be flattened."""

    def contains(self, text):
        return isinstance(text, str)


class Told(gymnasium.ObservationWrapper):
    def __init__(self, nested):
        super().__init__(tasks.Hover())
        self.nested, point = nested, self.env.observation_space
        point = spaces.Tuple([point]) if nested else point
        self.observation_space = spaces.Dict({"the point": point, "mission": Mission()})

    def observation(self, seen):
        return {"the point": (seen,) if self.nested else seen, "mission": "hover"}


gymnasium.register("Told-v0", partial(Told), max_episode_steps=9, disable_env_checker=True)


@pytest.mark.parametrize("nested", [False, True])
def test_the_advice_for_an_observation_with_text_works(nested):
    words = [*tiny("rl"), "env=custom", "env.id=Told-v0", f"env.kwargs.nested={nested}"]
    with pytest.raises(InputError) as refusal:
        train("run", *words)
    [advice] = shlex.split(str(refusal.value).partition(" Add ")[2].removesuffix("."))
    assert finish("run", *words, advice).steps == 48
    with pytest.raises(InputError, match=r"cannot wrap Told-v0 \(NotImplementedError"):
        train("flat", *words, "env.wrappers=[gymnasium.wrappers.FlattenObservation]")


def test_an_environment_that_cannot_be_built_names_the_exception_and_its_place():
    def build():
        raise AssertionError

    gymnasium.register("Mute-v0", build)
    place = f"{Path(__file__).name}:{build.__code__.co_firstlineno + 1}"
    with pytest.raises(InputError, match=rf"cannot be built \(AssertionError, at \S+{place}\)"):
        train("run", *tiny("rl"), "env=custom", "env.id=Mute-v0")
