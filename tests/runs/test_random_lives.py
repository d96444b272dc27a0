"""A run through random sequences of all that can happen to it, with a real store and real kills."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from runner.errors import InputError
from runner.evaluation.saved_policy import open_policy
from runner.policy.policy_file import policy_step
from runner.runs.checkpoints import Checkpoints, step_of
from runner.runs.folder import RunFolder
from runner.tracking.store import Store
from running import StopAfter, command, contents, custom, finish, resume, tiny, train
from servers import kill_tree
from tracking.folders import is_gone, mirror_of, runs, wait_for

WORDS = [*tiny(), "log.every=8", "checkpoint.every=12", "eval.max_episode_steps=5"]
STATUSES = {"finished": "FINISHED", "interrupted": "KILLED"}
STEPS = st.integers(1, 12).map(lambda count: 2 * count)

# Trains on, and stands still at a step until it is killed.
VICTIM = """
import pathlib, sys, time, runner
def stand_still(row):
    if row["step"] >= int(sys.argv[2]):
        pathlib.Path("standing").touch()
        time.sleep(600)
runner.resume(sys.argv[1], settings={"total_steps": int(sys.argv[3])}, callbacks=[stand_still])
"""


class Life(RuleBasedStateMachine):
    """The model is `total`, `saved` (the step that training goes on from) and `status`."""

    def __init__(self, root, database):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.project = self.root / "project"
        self.project.mkdir()
        shutil.copy(database, self.project)
        os.chdir(self.project)
        self.words = [*WORDS, *custom("Hover", 2)]

    @property
    def folder(self):
        return RunFolder(self.project / "outputs" / "run")

    def stored_runs(self):
        return runs(Store(f"sqlite:///{self.project}/mlflow.db").client, "gail-runner")

    def unbroken(self, steps):
        with tempfile.TemporaryDirectory() as scratch:
            return finish(scratch, *self.words, *custom("Hover", 2), f"total_steps={steps}")

    def ended(self, result, status, steps):
        assert (result.status, result.steps) == (status, steps), result.error
        self.status, self.saved, self.in_step = status, steps, True
        wait_for(lambda: mirror_of(os.getpid()) is None)
        if status == "finished":
            whole = self.unbroken(steps)
            assert (result.weights_sha256, result.score) == (whole.weights_sha256, whole.score)

    @initialize(steps=st.sampled_from([10, 36, 48]))
    def begin(self, steps):
        self.total, status = 48, "finished" if steps == 48 else "interrupted"
        stop = StopAfter(5 + steps // 2) if steps < 48 else None  # the baseline takes 5 steps
        result = train(self.folder.path, *self.words, "tracking.enabled=true", stop=stop)
        self.ended(result, status, steps)

    @precondition(lambda self: self.status != "finished")
    @rule()
    def train_to_the_end(self):
        self.ended(resume(self.folder.path), "finished", self.total)

    @rule(more=STEPS)
    def extend(self, more):
        self.total += more
        self.ended(resume(self.folder.path, total_steps=self.total), "finished", self.total)

    @rule(more=STEPS)
    def interrupt(self, more):
        self.total = max(self.total, self.saved + more + 10)
        result = resume(self.folder.path, StopAfter(more // 2), total_steps=self.total)
        self.ended(result, "interrupted", self.saved + more)

    @rule(more=STEPS)
    def kill(self, more):
        step = -(-(self.saved + more) // 8) * 8
        self.total = max(self.total, step + 10)
        words = [self.folder.path, str(step), str(self.total)]
        victim = subprocess.Popen([sys.executable, "-c", VICTIM, *words], stderr=subprocess.DEVNULL)
        try:
            wait_for(Path("standing").exists)
            wait_for(lambda: self.stored_runs()[0].info.status == "RUNNING")
            wait_for(lambda: "result.status" not in self.stored_runs()[0].data.tags)
            mirror = mirror_of(victim.pid)
            victim.kill()
            wait_for(lambda: is_gone(mirror))
        finally:
            kill_tree(victim)
        Path("standing").unlink()
        self.status, self.in_step = None, False  # its mirror has only a moment for the rest
        self.saved = max(self.saved, (step - 1) // 12 * 12)

    @precondition(lambda self: self.status != "finished")
    @rule(more=st.sampled_from([0, 4]))
    def lower(self, more):
        before = contents(self.folder.path)
        with pytest.raises(InputError, match=f"Give {self.saved} or more"):
            resume(self.folder.path, total_steps=self.saved - 1)
        assert contents(self.folder.path) == before
        self.total = self.saved + more
        self.ended(resume(self.folder.path, total_steps=self.total), "finished", self.total)

    @rule()
    def move(self):
        self.project = self.project.rename(f"{self.project} %j")

    @rule()
    def evaluate(self):
        with open_policy(self.folder.path) as policy:
            found = policy.evaluate()
        whole = self.unbroken(self.saved)
        assert (found.policy_step, found.return_mean) == (self.saved, whole.return_mean)
        assert found.score == whole.score

    @rule()
    def sync(self):
        done = command("sync", f"run={self.folder.path}")
        assert done.returncode == 0, done.stderr
        self.in_step = True

    @invariant()
    def the_folder_agrees_with_itself(self):
        folder = self.folder
        result, rows = folder.read_result(), folder.read_metrics()
        steps = [row["step"] for row in rows]
        assert list(self.root.iterdir()) == [self.project]
        assert folder.read_config().total_steps == self.total
        assert step_of(Checkpoints(folder.checkpoints).files()[-1]) == self.saved
        assert steps == sorted(set(steps)) and set(range(0, self.saved + 1, 8)) <= set(steps)
        assert (result and result.status) == self.status
        if result:
            assert steps[-1] <= result.steps == self.saved
        if self.status == "finished":
            assert policy_step(folder.policy_file) == steps[-1] == self.total
            assert rows[-1]["eval/return_mean"] == result.return_mean

    @invariant()
    def mlflow_agrees_with_the_folder(self):
        (run,), result = self.stored_runs(), self.folder.read_result()
        assert run.data.tags["config.total_steps"] == str(self.total)
        assert run.data.tags.get("result.steps") == (result and str(result.steps))
        if not self.in_step:
            assert run.info.status in ("KILLED", "RUNNING")
            return
        assert run.info.status == STATUSES.get(self.status, "KILLED")
        client = Store(f"sqlite:///{self.project}/mlflow.db").client
        for key in ("disc/loss", "train/critic_loss", "eval/return_mean"):
            points = [(p.step, p.value) for p in client.get_metric_history(run.info.run_id, key)]
            assert len(points) == len(dict(points))
            assert {(r["step"], r[key]) for r in self.folder.read_metrics() if key in r} <= {
                *points
            }
        stored = Path(get_artifact_repository(run.info.artifact_uri).download_artifacts(""))
        assert stored.is_relative_to(self.project)
        for name in ["config.yaml", "metrics.jsonl"] + ["policy.zip"] * (self.status == "finished"):
            assert (stored / name).read_bytes() == (self.folder.path / name).read_bytes()
        if self.status == "finished":
            assert run.data.metrics["result/return_mean"] == result.return_mean
        if result:
            assert result.mlflow_run_id == run.info.run_id
            assert json.loads((stored / "result.json").read_text()) == vars(result)


@pytest.fixture
def new_life(tmp_path):
    Store(f"sqlite:///{tmp_path}/mlflow.db")
    return lambda: Life(tmp_path, tmp_path / "mlflow.db")


@pytest.mark.slow
def test_the_record_stays_true_whatever_happens_to_a_run(new_life):
    run_state_machine_as_test(
        new_life,
        settings=settings(
            max_examples=2,
            stateful_step_count=9,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )


@pytest.mark.slow
def test_one_life_with_everything_in_it(new_life):
    life = new_life()
    events = [("begin", 48), ("move",), ("interrupt", 6), ("evaluate",), ("kill", 16), ("move",)]
    events += [("sync",), ("evaluate",), ("lower", 0), ("extend", 4), ("evaluate",)]
    for name, *arguments in events:
        getattr(life, name)(*arguments)
        life.the_folder_agrees_with_itself()
        life.mlflow_agrees_with_the_folder()
