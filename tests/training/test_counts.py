"""Every call of the environment is counted, and none is wasted. The arm keeps a log of its own."""

import re
import signal
from pathlib import Path

import numpy as np
import pytest

import runner
from goal_tasks import calls, counts_in, episodes_in, recorded
from runner.cli.main import main
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import StopAfter, finish, launch, resume, tiny, train, wait_until

CHOOSING = ["policy.select=auto", "algo.bc_start_steps=20", "eval.every=null", "policy.every=200"]


def arm(*words, learner="sac", algo="gail", log="log"):
    own = [*CHOOSING, "total_steps=640", "log.every=320"] if algo == "gail" else []
    log = f"env.kwargs.log={Path(log).resolve()}"
    return [*tiny(algo, learner), *recorded("Arm", 2), *own, log, *words]


def counts(result):
    return result.env_steps, result.env_resets


@pytest.mark.parametrize(
    "learner, word",
    [
        ("sac", "seed=0"),
        ("ppo", "seed=0"),
        ("sac", "policy.chunk=3"),
        ("sac", "eval.every=200"),
        pytest.param("ppo", "env.subprocess=true", marks=pytest.mark.slow),
    ],
)
def test_the_counts_are_the_logs_and_within_what_was_announced(learner, word, capsys):
    assert main([*arm(word, learner=learner), "hydra.run.dir=run"]) == 0
    result, said = RunFolder("run").read_result(), capsys.readouterr().out
    assert counts(result) == counts_in("log")
    most = int(re.match(r"This run takes at most ([\d,]+) steps", said)[1].replace(",", ""))
    assert result.steps < result.env_steps <= most
    assert result.selection_steps <= 640 / 4
    assert f"took {result.env_steps:,} steps and {result.env_resets:,} resets" in said


def test_a_default_run_plays_only_training_selection_the_probe_and_two_evaluations():
    result = finish("run", *arm("env.instances=1", "env.n_envs=1"))
    evaluations = 2 * 40 * (1 + (result.policy_step > 0))  # there is no return to scale
    assert result.env_steps == 1 + 50 + 640 + result.selection_steps + evaluations
    assert [len(each) for each in episodes_in("log") if len(each) != 40] == [1, 10]
    rows = [row for row in RunFolder("run").read_metrics() if "eval/success_rate" in row]
    assert len(rows) > 3
    assert rows[-1]["shaping_steps"] == 50 + 640 + result.selection_steps


def test_no_episode_is_played_for_an_evaluation_of_none(capsys):
    result = finish("run", *arm("eval.episodes=0", "env.instances=1", "env.n_envs=1", algo="bc"))
    assert counts(result) == counts_in("log") == (1 + 50, 3)
    assert (result.eval_episodes, result.success_rate) == (0, None)
    assert main(["report", "runs=run"]) == 0
    assert runner.load("run").evaluate(2).episode_length == 40


def test_the_evaluation_changes_no_weight():
    usual = finish("usual", *arm()).weights_sha256
    assert finish("none", *arm("eval.episodes=0")).weights_sha256 == usual
    assert finish("often", *arm("eval.every=100")).weights_sha256 == usual


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_a_resume_is_exact_and_goes_on_counting(learner):
    whole = finish("whole", *arm(learner=learner, log="other"))
    stopped = train("run", *arm(learner=learner), stop=StopAfter(330))
    assert 0 < stopped.steps < 640 and counts(stopped) == counts_in("log")
    result = resume("run")
    assert counts(result) == counts_in("log")
    assert result.weights_sha256 == whole.weights_sha256


@pytest.mark.slow
def test_not_even_a_kill_loses_the_count():
    process = launch(*arm("total_steps=6000", "checkpoint.every=1000"), "hydra.run.dir=run")
    wait_until(lambda: list(Path("run/checkpoints").glob("*.pt")), process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    steps, resets = counts(resume("run"))
    logged_steps, logged_resets = counts_in("log")
    assert 0 <= logged_steps - steps + logged_resets - resets <= 2  # the calls that were under way


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_an_exception_in_the_environment_loses_nothing(learner, capsys):
    whole = finish("whole", *arm(learner=learner, log="other"))
    Path("log.fault").write_text("600")
    assert main([*arm(learner=learner), "hydra.run.dir=run"]) == 1
    said, failed = capsys.readouterr().err, RunFolder("run").read_result()
    assert "protective stop" in said and f"python -m runner resume={Path('run').resolve()}" in said
    assert failed.steps > 100 and counts(failed) == counts_in("log")
    assert [int(file.stem[5:]) for file in Path("run/checkpoints").iterdir()] == [failed.steps]
    result = resume("run")
    assert (result.weights_sha256, counts(result)) == (whole.weights_sha256, counts_in("log"))


@pytest.mark.parametrize("words", [["evaluate"], ["record", "out=mine.npz"]])
def test_a_saved_policy_sends_only_its_own_actions_and_resets_once_an_episode(words):
    finish("run", *arm("env.instances=1", "env.n_envs=1", algo="bc"))
    Path("log").unlink()
    assert main([*words, "run=run", "episodes=3"]) == 0
    assert counts_in("log") == (120, 3)
    if words[0] == "record":
        assert np.array_equal(np.concatenate(episodes_in("log")), np.load("mine.npz")["actions"])


def test_an_expert_sends_only_its_own_actions():
    env = ["env=custom", "env.id=goal_tasks:Arm-v0", "env.kwargs.log=log"]
    assert main(["record", "policy=goal_tasks.resting", *env, "episodes=2", "out=mine.npz"]) == 0
    assert calls("log") == 2 * ["reset", *40 * [[0, 0]]]


def test_demonstrations_can_be_added_and_not_taken_away():
    words = arm("total_steps=120")
    recorded("Arm", 3, first_seed=7)
    finish("run", *words)
    with pytest.raises(runner.InputError, match="2 of its 2 episodes are missing"):
        resume("run", total_steps=200, **{"demos.path": "Arm7.npz"})
    finish("plain", *words)
    without = resume("plain", total_steps=200)
    result = resume("run", total_steps=200, **{"demos.path": ["Arm.npz", "Arm7.npz"]})
    assert result.steps == 200 and result.weights_sha256 != without.weights_sha256
    (added,) = RunFolder("run").read_info().demos_added
    assert (added.step, added.episodes) == (120, 3)
    kept, plain = (learner_state(name)["buffer"]["filled"]["rows"] for name in ("run", "plain"))
    assert len(kept) == 200 and kept[:120].equal(plain[:120])
    assert resume("run", total_steps=210).steps == 210  # it remembers both files
    assert len(RunFolder("run").read_info().demos_added) == 1


def test_added_files_that_a_limit_on_the_episodes_hides_are_pointed_out(caplog):
    finish("run", *arm("demos.episodes=2", algo="bc"))
    recorded("Arm", 1, first_seed=7)
    resume("run", total_steps=9, **{"demos.path": ["Arm.npz", "Arm7.npz"]})
    assert "No episode is added" in caplog.text


def learner_state(name):
    return Checkpoints(RunFolder(name).checkpoints).load_latest()["algorithm"]["learner"]
