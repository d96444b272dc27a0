"""A sweep of format 1, in which job 0 has finished and job 1 has not. Never make it again."""

import shutil
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture(autouse=True)
def _stored_sweep(user):
    shutil.copytree(FORMAT_1 / "sweep", user.sweep)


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
