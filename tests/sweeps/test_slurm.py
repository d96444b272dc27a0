"""Sweeps on a real Slurm."""

import re
import signal

import pytest

from runner.tracking.store import Store
from servers import mlflow_server
from slurm import obstacle, slurm_cluster

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(obstacle()), reason=obstacle() or "")]

SLURM = "hydra/launcher=submitit_slurm"
HELD = "+hydra.launcher.additional_parameters.hold=true"  # queued, and never started


@pytest.fixture
def cluster(user):
    with slurm_cluster() as cluster:
        user.environment = cluster.environment
        yield cluster


def test_requeued_jobs_end_with_the_unbroken_runs_weights(
    user, cluster, weights_alone, tmp_path_factory
):
    with mlflow_server(tmp_path_factory.mktemp("server")) as server:
        user.hold()
        uri = server.uri.replace("://", "://ann:hunter2@")
        sweep = user.start_sweep(
            SLURM, "seed=1", "threads=1,null", "tracking.enabled=true", f"tracking.uri={uri}"
        )
        user.wait_until(sweep, lambda: len(user.mid_runs()) == 2)
        preempted, timed_out = cluster.queue()
        cluster.ask("scontrol", "requeue", preempted)
        cluster.ask("scancel", "--signal=USR2", timed_out)  # Slurm's warning before a time limit
        user.wait_until(sweep, lambda: user.result(0) and user.result(1))
        user.release()
        output = user.finish(sweep)

        client = Store(server.uri).client
        runs = [client.get_run(user.result(job)["mlflow_run_id"]) for job in (0, 1)]
        (parent_id,) = {run.data.tags["mlflow.parentRunId"] for run in runs}
        assert len(client.search_runs([runs[0].info.experiment_id])) == 3
        assert "report.html" in [file.path for file in client.list_artifacts(parent_id)]
        for job, run in enumerate(runs):
            assert "Resuming from step 2" in user.log(job)
            assert user.result(job)["weights_sha256"] == weights_alone
            assert run.info.status == "FINISHED"
            history = client.get_metric_history(run.info.run_id, "train_seconds")
            assert sorted(point.step for point in history) == [0, 100, 200, 300, 400]
    assert "SQLite" not in output
    assert "hunter2" not in output
    assert user.files_holding("hunter2") == []


def test_a_signal_cancels_the_jobs_and_a_resume_waits_for_no_lost_one(user, cluster):
    user.hold()
    sweep = user.start_sweep(SLURM, "seed=0,1", "hydra.launcher.array_parallelism=1")
    user.wait_until(sweep, user.mid_runs)
    sweep.send_signal(signal.SIGTERM)
    user.finish(sweep, status=143)
    assert cluster.queue() == []
    assert (user.result(0)["status"], user.result(1)) == ("interrupted", None)

    sweep = user.start("resume=sweep", HELD)
    user.wait_until(sweep, cluster.queue)
    cluster.ask("scancel", *cluster.queue())
    assert "1 interrupted, 1 not started" in user.finish(sweep, status=1)


def test_a_resume_does_not_submit_jobs_that_are_still_queued(user, cluster):
    sweep = user.start_sweep(SLURM, HELD)
    user.wait_until(sweep, (user.sweep / ".slurm-jobs").exists)
    sweep.kill()
    sweep.wait()
    (job,) = cluster.queue()
    assert f"scancel {job}" in user.finish(user.start("resume=sweep"), status=2)
    assert cluster.queue() == [job]


def test_sqlite_is_warned_against_and_slurms_refusal_is_passed_on(user, cluster):
    sweep = user.start_sweep(SLURM, "hydra.launcher.partition=none", "tracking.enabled=true")
    output = user.finish(sweep, status=2)
    assert "is SQLite, which jobs on several nodes can corrupt" in output
    assert "Slurm refused the jobs: sbatch: error: invalid partition" in output


def test_a_folder_may_have_slurms_patterns_in_its_name(user, cluster):
    user.sweep = user.folder / "at 100%j" / "%A%x"
    user.finish(user.start_sweep(SLURM, f"hydra.sweep.dir={user.sweep}"))
    assert user.result(0)["status"] == "finished"
    assert [path.name for path in user.folder.glob("at *")] == ["at 100%j"]


def test_the_warning_before_a_time_limit_spares_environments_in_subprocesses(user, cluster):
    user.hold()
    words = ["env.subprocess=true", "env.n_envs=1", "total_steps=1000", "env.probe_steps=0"]
    words += ["learner.learning_starts=990", "env.kwargs.mid_run=925", "policy.select=last"]
    sweep = user.start_sweep(SLURM, *words)
    user.wait_until(sweep, user.mid_runs)
    cluster.ask("scancel", "--signal=USR2", *cluster.queue())
    user.wait_until(sweep, lambda: user.result(0))
    assert user.result(0)["status"] == "interrupted"
    user.release()
    user.finish(sweep)
    assert re.search(r"Resuming from step [1-9]\d\d\.", user.log(0))
