"""Real sweeps on this machine."""

import csv
import os
import re
import signal
import time

import psutil
import pytest

from runner.devices.threads import usable_cores
from runner.runs.folder import RunFolder
from runner.tracking.store import Store

JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")


def family(uri):
    """The one parent run of a store, and its children by name."""
    client = Store(uri).client
    runs = client.search_runs([client.get_experiment_by_name("gail-runner").experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in runs if run is not parent]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    attached = sorted(file.path for file in client.list_artifacts(parent.info.run_id))
    return parent.info, sorted((run.info.run_name, run.info.status) for run in children), attached


@pytest.mark.slow
def test_a_job_with_bad_input_fails_alone_and_the_table_says_so(user):
    output = user.finish(user.start_sweep("total_steps=-1,400"), status=1)
    assert re.search(r"0 +total_steps=-1 +failed", output)
    assert re.search(
        rf"1 +total_steps=400 +finished +on +400 .* {user.result(1)['score']:.3f}", output
    )
    assert "total_steps=-1 is not allowed" in user.log(0)
    assert "total_steps=-1 is not allowed" in user.result(0)["error"]
    assert "total_steps=-1" in RunFolder(user.sweep / "0").read_info().overrides
    assert "ERROR" not in user.log(1)
    assert "total_steps=-1 is not allowed" in (user.sweep / "report.html").read_text()


@pytest.mark.slow
def test_a_callback_sees_each_jobs_rows_and_a_job_that_it_ends_has_finished(user):
    (user.folder / "watcher.py").write_text(
        "def until_300(row):\n    print('saw', row['step'])\n    return row['step'] < 300\n"
    )
    user.finish(user.start_sweep(*JOBLIB, "seed=0,1", "callbacks=[watcher.until_300]"))
    for job in (0, 1):
        assert (user.result(job)["status"], user.result(job)["steps"]) == ("finished", 300)
        rows = RunFolder(user.sweep / str(job)).read_metrics()
        assert re.findall(r"saw (\d+)", user.log(job)) == [str(row["step"]) for row in rows]
        assert (user.sweep / f"{job}/policy.zip").exists()
    assert "Every job has already finished" in user.finish(user.start("resume=sweep"))


@pytest.mark.slow
def test_nothing_leaks_from_one_job_to_the_next(user, weights_alone):
    user.finish(user.start_sweep("seed=1", "device=simulated,cpu", "env.kwargs.fault=meddle"))
    meddler, next_job = user.mid_runs()
    assert next_job == meddler | {"simulated": False} != meddler
    assert (next_job["threads"], next_job["deterministic"], next_job["mkldnn"]) == (1, 1, True)
    assert user.result(1)["weights_sha256"] == weights_alone
    assert user.result(0)["weights_sha256"] != weights_alone  # the meddling did take place


@pytest.mark.slow
def test_under_joblib_jobs_that_die_do_not_stop_the_others(user, weights_alone):
    sweep = user.start_sweep(*JOBLIB, "seed=1", "env.kwargs.fault=kill,exit,error,null")
    user.finish(sweep, status=1)
    for job, cause in enumerate(["SIGKILL", "called sys.exit(3)", "the rod broke"]):
        assert user.result(job)["status"] == "failed"
        assert cause in user.result(job)["error"]
        assert cause in user.log(job)
    assert user.result(3)["weights_sha256"] == weights_alone
    assert {state["cores"] for state in user.mid_runs()} == {str(max(1, usable_cores() // 2))}


@pytest.mark.slow
def test_a_sweep_whose_every_job_is_refused_ends_with_status_2(user):
    output = user.finish(user.start_sweep("env.id=Nothing-v0", "tracking.enabled=true"), status=2)
    assert "Job 0 failed" in output
    assert "Nothing" in user.log(0)
    parent, children, _ = family(f"sqlite:///{user.folder}/mlflow.db")
    assert [parent.status, *(status for _, status in children)] == ["FAILED", "FAILED"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGTERM), (os.kill, signal.SIGTERM)],
    ids=["Ctrl-C", "SIGTERM to the group", "SIGTERM to the parent alone"],
)
def test_a_signal_stops_a_sweep_under_joblib(user, send, number):
    user.hold()
    sweep = user.start_sweep(*JOBLIB, "seed=0,1,2")
    user.wait_until(sweep, lambda: len(user.mid_runs()) == 2)
    sent = time.monotonic()
    send(sweep.pid, number)
    output = user.finish(sweep, status=128 + number)
    assert time.monotonic() - sent < 20
    assert output.endswith(f"python -m runner resume={user.sweep}\n")
    for job in (0, 1):
        assert user.result(job)["status"] == "interrupted"
        assert list((user.sweep / f"{job}/checkpoints").iterdir())
    assert not (user.sweep / "2").exists()
    assert re.search(r"seed=2 +not started", output)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["second Ctrl-C", "SIGKILL"])
def test_no_process_outlives_a_sweep_that_is_ended_at_once(user, how):
    user.hold()
    sweep = user.start_sweep(*JOBLIB, "seed=0,1,2")
    user.wait_until(sweep, lambda: len(user.mid_runs()) == 2)
    descendants = psutil.Process(sweep.pid).children(recursive=True)
    if how == "SIGKILL":
        sweep.kill()
    else:
        for job in descendants:  # so that the first Ctrl-C cannot end the sweep
            if "runner.sweeps.job" in job.cmdline():
                job.suspend()
        sweep.send_signal(signal.SIGINT)
        user.wait_until(sweep, lambda: not (user.sweep / ".go").exists())
        sweep.send_signal(signal.SIGINT)
    assert sweep.wait(20) == (-9 if how == "SIGKILL" else 130)
    alive = psutil.wait_procs(descendants, timeout=20)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert len(user.mid_runs()) == 2


@pytest.mark.slow
def test_a_resume_skips_what_finished_and_goes_on_under_the_same_parent(user, weights_alone):
    uri = f"sqlite:///{user.folder}/mlflow.db"
    sweep = user.start_sweep("seed=0,1,2", "tracking.enabled=true")
    user.wait_until(sweep, lambda: user.result(0))
    user.hold()
    user.wait_until(sweep, lambda: len(user.mid_runs()) == 2)
    assert "Another process" in user.finish(user.start("resume=sweep"), status=2)
    os.killpg(sweep.pid, signal.SIGINT)
    user.finish(sweep, status=130)
    assert family(uri)[0].status == "KILLED"
    assert 0 < user.result(1)["steps"] < 400
    first_log = user.log(0)

    user.release()
    output = user.finish(user.start("resume=sweep", *JOBLIB))
    assert "seed=1: Resuming from step" in output
    assert user.log(0) == first_log
    assert user.result(1)["weights_sha256"] == weights_alone
    parent, children, attached = family(uri)
    assert (parent.run_name, parent.status) == ("sweep: seed", "FINISHED")
    assert children == [(f"seed={seed}", "FINISHED") for seed in range(3)]
    assert attached == ["report.csv", "report.html"]
    with (user.sweep / "report.csv").open() as table:
        assert list(csv.DictReader(table))
    assert "already finished" in user.finish(user.start("resume=sweep", "tracking.enabled=false"))


@pytest.mark.slow
def test_a_resume_can_raise_the_budget_of_finished_jobs(user):
    user.finish(user.start_sweep("hydra/launcher=submitit_local"))
    pickles = list(user.sweep.rglob("*.pkl"))
    assert pickles
    for pickle in pickles:
        pickle.write_bytes(b"cos\nmkdir\n(S'unpickled'\ntR.")
    user.finish(user.start("resume=sweep", "total_steps=440"))
    assert (user.result(0)["status"], user.result(0)["steps"]) == ("finished", 440)
    assert not (user.folder / "unpickled").exists()


@pytest.mark.slow
def test_eight_jobs_at_once_on_a_new_store_are_eight_finished_runs_under_one_parent(user):
    words = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=8", "tracking.enabled=true"]
    user.finish(user.start_sweep(*words, "seed=range(8)"))
    parent, children, _ = family(f"sqlite:///{user.folder}/mlflow.db")
    assert parent.status == "FINISHED"
    assert children == [(f"seed={seed}", "FINISHED") for seed in range(8)]
