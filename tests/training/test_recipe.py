"""The cloned start, selection, and the figures that need no reward."""

import json

import pytest

from runner.cli.main import main
from runner.evaluation.selection import Selector
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import WHOLE_RECIPE, custom, finish, tiny

pytestmark = pytest.mark.slow

# The cloned start learns Reach, and a rate that is far too high then ruins it.
RUINED = ["total_steps=400", "learner.learning_rate=0.05", "algo.bc_weight=1e-6", "log.every=100"]


def run(folder, *words, algo="gail", learner="sac"):
    recipe = [*WHOLE_RECIPE, "policy.episodes=4", "policy.every=100"] if algo == "gail" else []
    return finish(folder, *tiny(algo, learner), *custom("Reach"), *recipe, *words)


def wrapped(name, **kwargs):
    arguments = ",".join(f"{key}:{value}" for key, value in kwargs.items())
    return f"env.wrappers=[{{name:tasks.{name},kwargs:{{{arguments}}}}}]"


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_the_cloned_start_is_what_bc_learns(learner):
    started = run("gail", learner=learner)
    cloned = run("bc", "total_steps=48", algo="bc", learner=learner)
    assert started.cloning and cloned.cloning
    assert started.cloned_start["expert_distance"] == cloned.expert_distance


def test_a_weight_of_zero_means_no_cloning_at_all():
    plain = run("plain", "algo.bc_weight=0")
    assert (plain.cloning, plain.cloned_start) == (False, None)
    other = run("other", "algo.bc_weight=0", "algo.bc_start_steps=0", "algo.bc_batch_size=3")
    assert other.weights_sha256 == plain.weights_sha256


def test_closest_rescues_a_collapse_and_last_does_not():
    closest, last = (run(each, *RUINED, f"policy.select={each}") for each in ("closest", "last"))
    assert closest.policy_step < last.policy_step == 400
    assert closest.selection_steps > last.selection_steps == 0
    assert closest.expert_distance < last.expert_distance
    assert closest.score > last.score + 0.3
    ends = [Checkpoints(RunFolder(each).checkpoints).load_latest() for each in ("closest", "last")]
    first, second = (end["policy"]["weights"] for end in ends)
    assert all(first[name].equal(second[name]) for name in first)  # training was the same


@pytest.mark.parametrize(
    "word", ["env.wrappers=[tasks.Negated]", "eval.episodes=7", "eval.every=30"]
)
def test_neither_reward_nor_evaluation_picks_the_policy(word, monkeypatch):
    seen, rated = [], Selector._rated

    def watched(*arguments):
        candidate = rated(*arguments)
        seen.append((candidate.step, candidate.cost))
        return candidate

    monkeypatch.setattr(Selector, "_rated", watched)
    assert run("usual").weights_sha256 == run("other", word).weights_sha256
    assert seen[: len(seen) // 2] == seen[len(seen) // 2 :] != []


@pytest.mark.parametrize("distance, saved_step", [(0.95, 48), (0.85, 0)])
def test_the_last_policy_stays_unless_another_is_a_tenth_closer(distance, saved_step, monkeypatch):
    def rated(_, candidate, played):
        return candidate._replace(cost=1.0 if candidate.step else distance)

    monkeypatch.setattr(Selector, "_rated", rated)
    assert run("run").policy_step == saved_step


@pytest.mark.parametrize("value", ["null", "nan", "0"])
def test_no_reward_is_no_error(value, capsys):
    result = run("run", wrapped("Rewardless", value=value))
    assert (result.score, result.return_mean, result.random_return) == (None, None, None)
    assert result.expert_distance > 0 and result.success_rate is None
    last = RunFolder("run").read_metrics()[-1]
    assert {"eval/expert_distance", "eval/episode_length", "eval/terminated_share"} <= set(last)
    assert "eval/return_mean" not in last
    assert main(["evaluate", "run=run", "json=true"]) == 0
    again = json.loads(capsys.readouterr().out)
    assert (again["return_mean"], again["expert_distance"]) == (None, result.expert_distance)


@pytest.mark.parametrize("key", ["is_success", "success"])
def test_the_success_rate_comes_from_info(key):
    words = ["total_steps=40", "learner.learning_rate=0.01", "eval.episodes=20"]
    result = run("run", wrapped("Reporting", key=key), *words, algo="bc")
    assert 0 < result.success_rate == result.terminated_share
    assert result.expert_terminated_share == 1


@pytest.mark.parametrize("keep, count", [(1, 1), (3, 3), ("null", 4)])
def test_checkpoint_keep(keep, count):
    run("run", "checkpoint.every=12", f"checkpoint.keep={keep}")
    assert len(list(RunFolder("run").checkpoints.iterdir())) == count
