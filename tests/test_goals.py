"""The defaults on a gentle arm and on a pole without velocities, and what is said of the result."""

from pathlib import Path

import numpy as np
import pytest

import runner
from goal_tasks import calls, recorded
from runner.cli.main import main
from runner.evaluation.verdict import is_expert_like
from runner.runs.folder import RunFolder
from runner.runs.summary import summary
from running import QUIET, finish, resume, tiny

BRIEF = [*QUIET, "eval.every=0", "checkpoint.every=0", "eval.episodes=40"]
SMALL = [*BRIEF, "learner.net_arch=[64,64]"]


def test_the_arm_is_learned_and_never_thrown_about(tmp_path):
    words = [*recorded("Arm", 10), *BRIEF, "total_steps=4000", "policy.select=last"]
    result = finish("run", *words, f"env.kwargs.log={tmp_path / 'log'}")
    assert min(result.success_rate, result.cloned_start["success_rate"]) >= 0.85
    assert is_expert_like(result) == (result.success_rate >= 0.95)
    evaluation = 40 * 40
    training = [call for call in calls("log") if call != "reset"][-4000 - evaluation : -evaluation]
    assert np.quantile(np.abs(training).max(1), 0.99) <= 2 * 0.5


def test_an_arm_that_never_arrives_is_not_called_good_for_its_distance():
    words = [*recorded("Arm", 10), *BRIEF, "algo=bc", "total_steps=100"]
    result = finish("run", *words)
    assert result.success_rate < 0.3 and is_expert_like(result) is False
    assert result.success_interval[0] <= result.success_rate < result.success_interval[1]
    said = summary(result, RunFolder("run").path)
    assert "The policy succeeds in" in said and "A small distance cannot tell" in said
    assert "The success rate has a 95% interval" in said


def test_a_history_balances_the_blind_pole():
    words = [*recorded("BlindPole", 20), *SMALL, "eval.episodes=5", "policy.history=4"]
    words += ["total_steps=6000", "learner.clone_search=false"]
    # About four seeds in five learn it in so few steps, and which depends on the processor.
    assert any(finish(f"run{n}", *words, f"seed={n}").score >= 0.9 for n in range(4))


def test_without_one_the_advice_is_to_add_it():
    result = finish("run", *recorded("BlindPole", 20), *SMALL, "algo=bc")
    assert result.score < 0.5 and "Try policy.history=4" in " ".join(result.advice)


@pytest.mark.parametrize("select, chosen_by", [("auto", "success"), ("closest", "closest")])
def test_flags_of_success_choose_the_policy_and_the_run_says_so(select, chosen_by):
    words = [*tiny(), *recorded("Arm", 2), "policy.episodes=1", f"policy.select={select}"]
    result = finish("run", *words)
    assert result.selected_by == chosen_by
    assert ("own flags" in summary(result, RunFolder("run").path)) == (select == "auto")


def test_a_report_keeps_runs_that_saw_success_apart():
    words = [*tiny(), *recorded("Arm", 2), "policy.episodes=1"]
    for select in ("auto", "closest"):
        finish(f"runs/{select}", *words, f"policy.select={select}")
    assert main(["report", "runs=runs", "out=page.html"]) == 0
    said = Path("page.html").read_text()
    assert "picked the saved policies of: policy.select=success." in said


def test_without_flags_the_distance_chooses_unless_success_is_asked_for():
    assert (
        finish("run", *tiny(), "policy.select=auto", "policy.episodes=1").selected_by == "closest"
    )
    with pytest.raises(runner.InputError, match="gave neither"):
        finish("forced", *tiny(), "policy.select=success")


def test_the_start_is_measured_again_when_a_resume_changes_the_evaluation():
    words = [*tiny(), "algo.bc_start_steps=40", "policy.select=closest", "policy.episodes=1"]
    finish("run", *words)
    expected = finish("other", *words, "eval.episodes=5").cloned_start
    assert resume("run", total_steps=50, **{"eval.episodes": 5}).cloned_start == expected
