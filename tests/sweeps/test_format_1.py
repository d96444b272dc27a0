"""A sweep that version 0.2.0 stored. Job 0 has finished, and job 1 is still in the queue.

`task.pkl` is the function that this version handed to submitit. Never make these files again.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).parent / "format-1"
RUN_JOB_1 = """
import pickle, sys
from omegaconf import OmegaConf
pickle.load(sys.stdin.buffer)(OmegaConf.create({"job": 1}))
"""


@pytest.fixture(autouse=True)
def _stored_sweep(user):
    shutil.copytree(FORMAT_1 / "sweep", user.sweep)


@pytest.mark.slow
def test_its_queued_job_runs(user):
    (user.sweep / ".go").touch()
    task = (FORMAT_1 / "task.pkl").read_bytes()
    subprocess.run([sys.executable, "-c", RUN_JOB_1], input=task, cwd=user.folder, check=True)
    assert [user.result(1)[key] for key in ("status", "seed", "steps")] == ["finished", 1, 40]


@pytest.mark.slow
def test_it_resumes_with_its_launcher_and_can_be_taken_further(user):
    stored = user.result(0)
    output = user.finish(user.start("resume=sweep"))
    assert "Skipping the 1 that finished" in output
    assert user.result(0) == stored
    assert (user.result(1)["status"], user.result(1)["steps"]) == ("finished", 40)
    assert list(user.sweep.glob(".submitit/*"))
    assert (user.sweep / "report.html").exists()

    user.finish(user.start("resume=sweep", "total_steps=60", "hydra/launcher=joblib"))
    assert "Resuming from step 40" in user.log(0)
    assert [user.result(job)["steps"] for job in (0, 1)] == [60, 60]
