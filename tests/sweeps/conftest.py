import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from servers import kill_tree

TINY = (
    *("env.id=odd_pendulum:OddPendulum-v0", "total_steps=400", "learner.learning_starts=200"),
    *("learner.gradient_steps=1", "eval.episodes=1", "eval.every=0", "checkpoint.every=0"),
    *("log.every=100", "tracking.enabled=false", "hydra.sweep.dir=sweep"),
)


class User:
    """Someone at a shell in `folder`, whose sweeps go to `folder / "sweep"`."""

    def __init__(self, folder):
        self.folder, self.sweep = folder, folder / "sweep"
        self.environment = {}
        self.started = []
        shutil.copy(Path(__file__).with_name("odd_pendulum.py"), folder)

    def start(self, *words):
        process = subprocess.Popen(
            [sys.executable, "-m", "runner", *words],
            cwd=self.folder,
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        self.started.append(process)
        return process

    def start_sweep(self, *words):
        return self.start("-m", *TINY, *words)

    def finish(self, process, status=0):
        output = process.communicate(timeout=400)[0]
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def hold(self):
        (self.folder / "hold").touch()

    def release(self):
        (self.folder / "hold").unlink()

    def mid_runs(self):
        """The process state of each job that has come half way, in the order that they did."""
        return [json.loads(file.read_text()) for file in sorted(self.folder.glob("mid-run-*"))]

    def wait_until(self, process, condition):
        deadline = time.monotonic() + 200
        while not condition():
            assert process.poll() is None, process.stdout.read()
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def result(self, job):
        file = self.sweep / str(job) / "result.json"
        return json.loads(file.read_text()) if file.exists() else None

    def log(self, job):
        return (self.sweep / str(job) / "train.log").read_text()

    def files_holding(self, text):
        files = (file for file in self.folder.rglob("*") if file.is_file())
        return [file for file in files if text.encode() in file.read_bytes()]


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path)
    yield user
    for process in user.started:
        kill_tree(process)
        process.stdout.close()


@pytest.fixture(scope="session")
def weights_alone(tmp_path_factory):
    """weights_sha256 of the tiny job with seed 1, run by itself and unbroken."""
    user = User(tmp_path_factory.mktemp("alone"))
    user.finish(user.start(*TINY, "seed=1", "hydra.run.dir=sweep/0"))
    return user.result(0)["weights_sha256"]
