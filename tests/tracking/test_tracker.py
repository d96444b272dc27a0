import logging
import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from runner.cli.sync import main as sync
from runner.tracking import Tracker
from runner.tracking.link import Link
from runner.tracking.store import Store
from runner.tracking.timeout import SILENCE_SECONDS
from runner.tracking.uri import sqlite_file
from servers import delaying, free_port
from tracking.folders import (
    EXPERIMENT,
    add_steps,
    is_gone,
    make_folder,
    mirror_of,
    result,
    runs,
    steps_in,
    wait_for,
)

pytestmark = pytest.mark.slow

WRITER = Path(__file__).with_name("writer.py")
ENDLESS = 10**6


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "one")


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


def has_points(client, experiment=EXPERIMENT):
    return lambda: any(run.data.metrics for run in runs(client, experiment))


def test_curves_arrive_during_the_run_and_the_rest_at_its_end(folder, uri, client, caplog):
    add_steps(folder, [100])
    folder.log_file.write_text("trained\n")
    tracker = Tracker(folder, uri, EXPERIMENT)
    wait_for(has_points(client))
    assert runs(client)[0].info.status == "RUNNING"
    add_steps(folder, [200, 300])
    final = tracker.finish(result("failed", error="disc/loss is NaN"))
    (run,) = runs(client)
    assert final == folder.read_result() and final.mlflow_run_id == run.info.run_id
    assert (run.info.status, run.data.tags["result.error"]) == ("FAILED", "disc/loss is NaN")
    assert steps_in(client, run.info.run_id) == [100, 200, 300]
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == {
        "config.yaml",
        "run.json",
        "result.json",
        "metrics.jsonl",
        "train.log",
    }
    assert warnings(caplog) == [] and mirror_of(os.getpid()) is None


def test_a_dead_server_costs_one_warning_and_leaks_no_password(folder, caplog):
    tracker = Tracker(folder, f"http://me:hunter2@127.0.0.1:{free_port()}", EXPERIMENT)
    assert "hunter2" not in " ".join(wait_for(lambda: mirror_of(os.getpid())).cmdline())
    wait_for(lambda: warnings(caplog))
    start = time.monotonic()
    assert tracker.finish(result()) == result() == folder.read_result()
    assert time.monotonic() - start < 5
    (warning,) = warnings(caplog)
    assert "Connection refused" in warning and f"sync run={folder.path}" in warning
    assert "hunter2" not in warning + "".join(file.read_text() for file in folder.path.iterdir())


def test_a_mirror_that_is_killed_costs_a_warning(folder, uri, caplog):
    tracker = Tracker(folder, uri, EXPERIMENT)
    wait_for(lambda: mirror_of(os.getpid())).kill()
    assert tracker.finish(result()) == folder.read_result() == result()
    (warning,) = warnings(caplog)
    assert "status -9" in warning


def test_sigterm_to_every_process_of_a_job_marks_the_run_killed(folder, uri, client, python):
    trainer = python(WRITER, folder.path, uri, ENDLESS)
    mirror = wait_for(lambda: mirror_of(trainer.pid))
    mirror.terminate()  # while its interpreter is still starting
    mirror.send_signal(signal.SIGINT)
    trainer.terminate()
    assert trainer.communicate(timeout=8)[0] == "" and trainer.returncode == 143
    wait_for(lambda: is_gone(mirror))
    (run,) = runs(client)
    assert run.info.status == "KILLED"
    assert folder.read_result().mlflow_run_id == run.info.run_id


def test_a_sigkill_and_an_immediate_resume_leave_one_whole_run(folder, uri, client, python):
    trainer = python(WRITER, folder.path, uri, ENDLESS)
    wait_for(has_points(client))
    mirror = mirror_of(trainer.pid)
    os.killpg(trainer.pid, signal.SIGKILL)
    trainer.communicate(timeout=1)  # the mirror does not hold the trainer's pipe
    last = len(folder.read_metrics())
    wait_for(lambda: is_gone(mirror), seconds=3)
    assert runs(client)[0].info.status == "KILLED"
    resumed = python(WRITER, folder.path, uri, last + 5)
    assert resumed.communicate(timeout=60)[0] == "" and resumed.returncode == 0
    (run,) = runs(client)
    assert run.info.status == "FINISHED"
    assert steps_in(client, run.info.run_id) == list(range(1, last + 6))


def test_a_kill_while_the_store_is_being_made_does_not_spoil_it(folder, tmp_path, python):
    uri = f"sqlite:///{tmp_path}/new.db"
    trainer = python(WRITER, folder.path, uri, ENDLESS)
    wait_for(lambda: any(file.stat().st_size > 50_000 for file in tmp_path.glob("*.partial")))
    trainer.kill()
    trainer.wait()
    assert python(WRITER, folder.path, uri, 5).communicate(timeout=90)[0] == ""
    assert [run.info.status for run in runs(Store(uri).client)] == ["FINISHED"]
    assert not list(tmp_path.glob("*.partial*"))


def test_eight_jobs_at_once_on_a_new_store_all_finish_under_one_parent(tmp_path, python):
    uri = f"sqlite:///{tmp_path}/new.db"
    sweep = {"path": str(tmp_path), "parent_run_id": None}
    folders = [make_folder(tmp_path / str(job), sweep=sweep) for job in range(8)]
    jobs = [python(WRITER, folder.path, uri, 20) for folder in folders]
    assert [job.communicate(timeout=240)[0] for job in jobs] == [""] * 8
    client = Store(uri).client
    assert len(runs(client)) == 9
    for folder in folders:
        run = client.get_run(folder.read_result().mlflow_run_id)
        assert run.info.status == "FINISHED"
        assert run.data.tags["mlflow.parentRunId"] == Link.read(tmp_path).run_id
        assert steps_in(client, run.info.run_id) == list(range(1, 21))


def test_a_locked_store_costs_one_warning_and_is_caught_up_with(folder, uri, client, caplog):
    caplog.set_level(logging.INFO)
    add_steps(folder, [100])
    tracker = Tracker(folder, uri, EXPERIMENT)
    wait_for(has_points(client))
    with closing(sqlite3.connect(sqlite_file(uri))) as other:
        other.execute("BEGIN EXCLUSIVE")
        add_steps(folder, [200])
        wait_for(lambda: warnings(caplog))
    wait_for(lambda: "caught up" in caplog.text)
    assert steps_in(client, runs(client)[0].info.run_id) == [100, 200]
    tracker.finish(result())
    (warning,) = warnings(caplog)
    assert "locked" in warning and runs(client)[0].info.status == "FINISHED"


def test_a_hung_server_does_not_hold_up_the_end(folder, server, caplog):
    client = Store(server.uri).client
    add_steps(folder, [100])
    tracker = Tracker(folder, server.uri, "hung")
    wait_for(has_points(client, "hung"))
    with server.frozen():
        add_steps(folder, [200])
        wait_for(lambda: warnings(caplog))
        start = time.monotonic()
        final = tracker.finish(result())
        assert time.monotonic() - start < 5
    assert len(warnings(caplog)) == 1
    assert sync([f"run={folder.path}", f"tracking.uri={server.uri}"]) == 0
    assert [run.info.status for run in runs(client, "hung")] == ["FINISHED"]
    assert steps_in(client, final.mlflow_run_id) == [100, 200]


def test_a_slow_upload_is_not_taken_for_a_hung_server(folder, server, caplog):
    folder.log_file.write_text("trained\n")
    with delaying(server.port, b"train.log", SILENCE_SECONDS + 3) as (uri, delayed):
        final = Tracker(folder, uri, "slow").finish(result())
    assert delayed and warnings(caplog) == []
    assert Store(server.uri).client.get_run(final.mlflow_run_id).info.status == "FINISHED"
