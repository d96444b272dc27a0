"""Tracking as users meet it: real training processes, real stores."""

import json
import os
import re
import signal
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from runner.runs.folder import RunFolder
from runner.tracking.store import Store
from servers import free_port, wait_until_serving
from tracking.folders import EXPERIMENT, is_gone, mirror_of, runs, wait_for

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[2] / "docs" / "tracking.md"
SHORT = ["device=cpu", "seed=0", "eval.episodes=2", "log.every=100"]


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "RUN_DIR")


@pytest.fixture
def train(python, folder):
    where = [f"hydra.run.dir={folder.path}", f"tracking.experiment={EXPERIMENT}"]
    return lambda *words: python("-m", "runner", *SHORT, *where, *words)


def output_of(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def points_in(client, run):
    derived = ("expert/", "result/", "cloned_start/")
    keys = [key for key in run.data.metrics if not key.startswith(derived)]
    histories = [client.get_metric_history(run.info.run_id, key) for key in keys]
    return sorted((p.key, p.step, p.value) for history in histories for p in history)


def points_of(folder):
    rows = folder.read_metrics()
    return sorted((key, row["step"], row[key]) for row in rows for key in row if key != "step")


def test_the_manuals_model_acts_as_the_policy_and_is_served(train, folder, python, monkeypatch):
    from stable_baselines3 import SAC

    output_of(train("total_steps=600"))
    stock = SAC.load(folder.policy_file, device="cpu")
    observations = np.array([[1, 0, 0], [0, 1, -2]], np.float32)
    expected = stock.predict(observations, deterministic=True)[0]
    uri = f"sqlite:///{Path.cwd()}/mlflow.db"
    (run,) = runs(Store(uri).client)
    assert run.info.status == "FINISHED" and run.data.params["learner.name"] == "sac"

    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    names = {}
    try:
        exec(example, names)
    finally:
        names["mlflow"].set_tracking_uri(None)
    np.testing.assert_allclose(names["actions"], expected, atol=1e-6)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    port = free_port()
    options = ["-m", f"runs:/{run.info.run_id}/model", "--env-manager=local", f"--port={port}"]
    serving = python("-m", "mlflow", "models", "serve", "--host=127.0.0.1", *options)
    assert wait_until_serving(serving, f"http://127.0.0.1:{port}")
    table = pd.DataFrame(observations).to_dict("split")
    for body in ({"inputs": observations.tolist()}, {"dataframe_split": table}):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as answer:
            np.testing.assert_allclose(json.load(answer)["predictions"], expected, atol=1e-6)


def test_a_server_that_dies_in_mid_run_has_everything_after_sync(
    train, folder, python, server, monkeypatch
):
    client = Store(server.uri).client
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri.replace("//", "//me:hunter2@"))
    trainer = train("total_steps=1500")
    wait_for(folder.read_metrics, seconds=120)
    trainer.send_signal(signal.SIGSTOP)  # so that steps are left, however fast the machine is
    wait_for(lambda: any(run.data.metrics for run in runs(client)))
    server.stop()
    trainer.send_signal(signal.SIGCONT)
    output = output_of(trainer)
    assert output.count("python -m runner sync") == 1
    assert folder.read_result().status == "finished"

    server.start()
    (run,) = runs(client)
    assert len(points_in(client, run)) < len(points_of(folder))
    output += output_of(python("-m", "runner", "sync", f"run={folder.path}"))
    (run,) = runs(client)
    assert (run.info.run_id, run.info.status) == (folder.read_result().mlflow_run_id, "FINISHED")
    assert points_in(client, run) == points_of(folder)
    stored = Path(client.download_artifacts(run.info.run_id, "model/policy.zip", str(Path.cwd())))
    assert stored.read_bytes() == folder.policy_file.read_bytes()

    assert "hunter2" not in output
    files = [*folder.path.rglob("*"), *server.folder.rglob("*")]
    assert [file for file in files if file.is_file() and b"hunter2" in file.read_bytes()] == []


def test_ctrl_c_a_kill_and_resumes_make_one_run_with_each_step_once(
    train, folder, python, uri, client, monkeypatch
):
    def stored_step():
        return max((s for run in runs(client) for _, s, _ in points_in(client, run)), default=0)

    def hold_until_stored(step):
        """Keep the trainer just past `step` until the mirror has sent that far."""
        wait_for(lambda: any(row["step"] > step for row in folder.read_metrics()), seconds=120)
        trainer.send_signal(signal.SIGSTOP)
        wait_for(lambda: stored_step() > step)
        trainer.send_signal(signal.SIGCONT)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    trainer = train("total_steps=2000", "checkpoint.every=0", "eval.every=0")
    hold_until_stored(0)
    mirror, start = mirror_of(trainer.pid), time.monotonic()
    os.killpg(trainer.pid, signal.SIGINT)
    output_of(trainer, 130)
    assert time.monotonic() - start < 10
    wait_for(lambda: is_gone(mirror))
    assert runs(client)[0].info.status == "KILLED"

    checkpoint = stored_step()
    trainer = python("-m", "runner", f"resume={folder.path}")
    hold_until_stored(checkpoint + 100)
    assert runs(client)[0].info.status == "RUNNING"
    trainer.kill()
    trainer.wait()
    output_of(python("-m", "runner", f"resume={folder.path}", "total_steps=2100"))

    (run,) = runs(client)
    assert (run.info.status, run.data.tags["config.total_steps"]) == ("FINISHED", "2100")
    assert [point[:2] for point in points_in(client, run)] == [p[:2] for p in points_of(folder)]
