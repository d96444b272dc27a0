"""Real searches, as commands."""

import csv
import os
import shlex
import signal

import pytest

from runner.runs.folder import RunFolder
from runner.tracking.store import Store
from slurm import obstacle, slurm_cluster

pytestmark = pytest.mark.slow

NO_REWARD = "env.wrappers=[{name:gymnasium.wrappers.ClipReward,kwargs:{min_reward:0,max_reward:0}}]"
CLONING = [
    *("algo=bc", "total_steps=1000", "learner.learning_rate=1e-7", "eval.episodes=5"),
    *("eval.every=500", "checkpoint.every=0", "hydra.sweep.dir=sweep", "seeds=2"),
]


def trials(user):
    return list(csv.DictReader((user.sweep / "trials.csv").read_text().splitlines()))


def test_a_search_with_no_reward_survives_a_kill_and_its_config_trains(user):
    (user.folder / "space.yaml").write_text("learner.learning_rate: tag(log,interval(1e-3,5e-3))")
    search = user.start("search", "trials=2", "space=space.yaml", "name=mine", NO_REWARD, *CLONING)
    user.wait_until(search, (user.sweep / "trial-1/metrics.jsonl").exists)
    os.killpg(search.pid, signal.SIGKILL)
    search.wait()
    first = user.result("trial-0")
    assert "must stay comparable" in user.finish(user.start("resume=sweep", "total_steps=9"), 2)

    out = user.folder / "best.yaml"
    out.write_text("- mine")
    assert "best.yaml already exists" in user.finish(user.start("resume=sweep"), 2)
    out.unlink()
    search = user.start("resume=sweep", "trials=3", "hydra/launcher=joblib")
    user.wait_until(search, (user.sweep / "trial-2").exists)
    out.write_text("- mine")
    assert "The winner is in" in user.finish(search, 2)
    assert out.read_text() == "- mine"

    output = user.finish(user.start("resume=sweep", "overwrite=true"))
    assert out.read_text() == (user.sweep / "best.yaml").read_text()
    assert user.result("trial-0") == first and first["return_mean"] is None
    assert [row["status"] for row in trials(user)] == ["finished"] * 3
    best = min(trials(user), key=lambda row: float(row["expert_distance"]))
    number = best["folder"].removeprefix("trial-")
    assert f"The winner is trial {number} of 3" in output
    for seed in (1000, 1001):
        winner, start = (
            user.result(f"{role}-seed-{seed}") for role in (f"winner-{number}", "start")
        )
        assert winner["seed"] == start["seed"] == seed
        assert winner["expert_distance"] < start["expert_distance"] / 2

    client = Store(f"sqlite:///{user.folder}/mlflow.db").client
    runs = client.search_runs([client.get_experiment_by_name("gail-runner").experiment_id])
    (parent,) = [run.info for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert (parent.run_name, len(runs)) == ("mine", 8)
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert "mine trial 2" in {run.info.run_name for run in runs}
    attached = {file.path for file in client.list_artifacts(parent.run_id)}
    assert {"best.yaml", "trials.csv", "report.html"} <= attached

    flags = shlex.split(output.splitlines()[-1])[3:]
    user.finish(
        user.start(*flags, "env.wrappers=[]", "hydra.run.dir=next", "tracking.enabled=false")
    )
    result = RunFolder(user.folder / "next").read_result()
    assert result.weights_sha256 == user.result(best["folder"])["weights_sha256"]
    assert result.score > 0.8


def test_an_objective_that_the_runs_lack_ends_the_search_after_one_trial(user):
    words = ["trials=9", "objective=success_rate", "tracking.enabled=false", *CLONING]
    assert "have no success rate" in user.finish(user.start("search", *words), 2)
    assert len(trials(user)) == 1 and not (user.folder / "best.yaml").exists()


@pytest.mark.skipif(bool(obstacle()), reason=obstacle() or "")
def test_on_slurm_a_winner_that_changes_nothing_is_called_no_better(user):
    words = ["trials=2", "learner.gamma=0.9,0.99", "parallel=1", "tracking.enabled=false", *CLONING]
    with slurm_cluster() as cluster:
        user.environment = cluster.environment
        output = user.finish(user.start("search", *words, "hydra/launcher=submitit_slurm"))
    assert "no better than the starting settings" in output and "The gain is 0 ± 0" in output
    assert "no better" in (user.folder / "best.yaml").read_text()
