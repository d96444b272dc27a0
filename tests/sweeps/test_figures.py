"""What a sweep shows of its jobs' figures."""

import re

import pytest

from runner.runs.record import Result
from runner.runs.summary import headline
from runner.sweeps.outcomes import Outcome
from runner.sweeps.plan import Job, SweepFolder
from runner.sweeps.summary import print_summary


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ({"score": 0.5, "expert_distance": 1}, "score 0.500"),
        ({"success_rate": 0.0, "expert_distance": 1}, "success rate 0%, expert distance 1.000"),
        ({"return_mean": 0.969, "score": None}, "return 0.969"),
        ({}, ""),
    ],
)
def test_progress_shows_the_score_or_what_stands_in_for_it(figures, text):
    assert headline(figures) == text
    assert headline({f"eval/{name}": value for name, value in figures.items()}, "eval/") == text


def test_the_table_of_jobs_with_no_reward_has_their_figures_and_the_experts(capsys):
    outcomes = []
    for seed, own in enumerate([0.25, 0.125]):
        figures = {"expert_distance": 0.5, "success_rate": 0.75, "cloning": bool(seed)}
        expert = {"expert_own_distance": own, "expert_success_rate": 1.0}
        job = Job(folder=str(seed), name=f"seed={seed}", overrides=[], settings={})
        result = Result("finished", 400, seed, "cpu", 2.0, **figures, **expert)
        outcomes.append(Outcome(job, "finished", result))
    print_summary(SweepFolder("sweep"), outcomes, reported=False)
    lines = [re.sub(r" +", " ", line).strip() for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "expert success train"
    assert lines[1] == "job settings status cloning steps distance rate s"
    assert lines[3:6] == [
        "0 seed=0 finished off 400 0.500 75% 2.0",
        "1 seed=1 finished on 400 0.500 75% 2.0",
        "expert 0.125 to 0.250 100%",
    ]
