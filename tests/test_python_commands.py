"""Opening, recording, inspecting, sweeping and reporting from Python, with functions and arrays."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from stable_baselines3 import PPO

import runner
import tasks
from goal_tasks import recorded
from reports.pages import Page
from runner.cli.main import COMMANDS, main
from running import StopAfter, contents, finish, tiny, tiny_settings, train

MARKUP = "<script>alert(1)</script> <b>$x$</b>"


def pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=40)


def damp(observation):
    return -0.2 * observation[2:]


@pytest.fixture
def arrays():
    return dict(np.load(runner.record(pendulum, damp, "damped.npz", episodes=3)))


def test_every_command_is_a_function_and_importing_them_waits_for_nothing():
    assert all(callable(getattr(runner, name)) for name in (*COMMANDS, "train", "resume", "sweep"))
    code = "import sys, runner; print({'torch', 'numpy', 'hydra', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("status", ["finished", "interrupted", None])
def test_any_run_opens_and_nothing_changes(status):
    words = [*tiny(), f"name={MARKUP}", f"notes={MARKUP}"]
    result = train("run", *words, stop=None if status == "finished" else StopAfter(60))
    if status is None:  # as after a kill
        Path("run/result.json").unlink()
    before, run = contents("run"), runner.load("run")
    assert run.result == (status and result) and run.name == MARKUP
    assert run.metrics["step"].tolist() == list(range(0, result.steps + 1, 16))
    assert run.evaluate(1).policy_step == result.steps
    action, state = run.policy().predict(np.zeros(3), state=None, episode_start=True)
    assert action.shape == (1,) and state is None
    shown = Page(run._repr_html_())
    assert not {"script", "b"} & shown.tags and shown.text.count(MARKUP) == 2
    assert (status or "unfinished") in shown.text and (status or "unfinished") in repr(run)
    assert ("All steps" in shown.text and len(shown.images) == 1) == (status == "finished")
    assert contents("run") == before


def test_the_runs_of_a_release_open():
    run = runner.load(Path(__file__).parent / "runs/format-1/finished")
    assert run.metrics["step"].iloc[-1] == run.result.steps == 48
    assert "finished at step 48" in Page(run._repr_html_()).text


def test_a_folder_that_is_no_run_is_refused():
    with pytest.raises(runner.InputError, match="not a run folder"):
        runner.load("nothing")
    with pytest.raises(runner.InputError, match="is a sweep"):
        runner.load(Path(__file__).parent / "sweeps/format-1/sweep")


def test_a_function_is_recorded_as_the_command_records_it(arrays):
    np.testing.assert_array_equal(arrays["actions"], -0.2 * arrays["observations"][:, 2:])
    assert np.flatnonzero(arrays["timeouts"]).tolist() == [39, 79, 119]
    Path("damper.py").write_text("def damp(observation): return -0.2 * observation[2:]")
    env = ["env=pendulum", "env.kwargs.max_episode_steps=40"]
    assert main(["record", "policy=damper.damp", *env, "episodes=3", "out=typed.npz"]) == 0
    assert np.array_equal(np.load("typed.npz")["observations"], arrays["observations"])


def test_a_run_and_a_model_are_recorded(arrays):
    run = runner.train(pendulum, arrays, tiny_settings("bc"))
    model = PPO("MlpPolicy", pendulum(), device="cpu")
    for n, (env, expert, twin) in enumerate([(None, run, run.policy()), (pendulum, model, model)]):
        data = np.load(runner.record(env, expert, f"{n}.npz", episodes=2))
        expected = twin.predict(data["observations"], deterministic=True)[0]
        np.testing.assert_allclose(data["actions"], expected, atol=1e-6)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: runner.record(pendulum, 3, "d.npz"), "`policy` is a int"),
        (lambda: runner.record(pendulum(), damp, "d.npz"), "a function that returns a new"),
        (lambda: runner.record(pendulum, damp, "d.npz", episodes=0), "1 or more"),
        (lambda: runner.inspect("bundled:pendulum", plot="d.jpg"), "wrong ending"),
        (lambda: runner.sweep(pendulum, "bundled:pendulum", {"seed": 3}), "a list of values"),
        (lambda: runner.sweep(pendulum, "bundled:pendulum", {"sed": [0]}), "not a setting"),
        (lambda: runner.sweep(pendulum, None, {"seed": [0]}), "needs demonstrations"),
        (lambda: runner.train(pendulum, settings="seed=1"), "must be a dict"),
        (lambda: runner.report([]), "no run to report on"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(call, cause):
    with pytest.raises(runner.InputError, match=cause):
        call()
    assert not contents(".")


def test_inspect_gives_the_commands_fields_for_arrays_too(arrays, capsys):
    env = ["env=pendulum", "env.kwargs.max_episode_steps=40"]
    capsys.readouterr()
    assert main(["inspect", "demos.path=damped.npz", *env, "json=true", "plot=d.svg"]) == 0
    typed, found = json.loads(capsys.readouterr().out), runner.inspect(arrays, pendulum)
    own = {
        "path": None,
        "formats": [],
        "files": 0,
        "env": "pendulum()",
        "unused": ["format_version"],
    }
    assert {name: getattr(found, name) for name in typed} == typed | own
    assert (found.episodes, found.transitions, found.fits) == (3, 120, True)
    assert "observation[2]" in Path("d.svg").read_text()
    assert runner.inspect(arrays).fits is None
    other = runner.inspect(arrays | {MARKUP: np.zeros(3)}, "CartPole-v1")
    assert other.fits is False and other.problem in repr(other)
    shown = Page(other._repr_html_())
    assert MARKUP in shown.text and not {"script", "b"} & shown.tags and len(shown.images) == 1


def test_a_film_needs_no_render_mode_in_the_function(arrays):
    from PIL import Image

    run = runner.train(pendulum, arrays, tiny_settings("bc"))
    assert run.evaluate(1, video="policy.gif").episode_length == 40
    assert Image.open("policy.gif").n_frames == 40


def test_an_exported_file_says_how_to_drive_it():
    finish(
        "run", *tiny("bc"), *recorded("Arm", 2), "policy.history=2", "policy.chunk=3", "name=a b"
    )
    for name in ("policy.onnx", "policy.pt2"):
        runner.export("run", name)
    model, extra = onnx.load("policy.onnx"), {"metadata.json": ""}
    torch.export.load("policy.pt2", extra_files=extra)
    expected = {"run_name": "a b", "step": "8", "history": "2", "chunk": "3"}
    expected |= {"action_low": "[-3.0, -3.0]", "action_high": "[3.0, 3.0]"}
    assert {each.key: each.value for each in model.metadata_props} == expected
    assert json.loads(extra["metadata.json"]) == expected
    (opset,) = (each.version for each in model.opset_import if not each.domain)
    assert f"opset {opset}" in (Path(__file__).parents[1] / "docs/deploying.md").read_text()


@pytest.mark.slow
def test_a_sweep_takes_a_local_function_and_arrays_and_resumes_and_reports():
    def make():
        return gymnasium.wrappers.TimeLimit(tasks.Keyed(), 40)

    demos, settings = tasks.expert_arrays("Keyed", 3), tiny_settings("gail")
    grid = {"learner.gamma": np.array([0.5, 0.9]), "determinism": ["strict"]}
    runs = runner.sweep(make, demos, grid, settings, "sweep")
    alone = runner.train(make, demos, settings | {"learner.gamma": 0.9, "determinism": "strict"})
    assert [run.name for run in runs] == ["learner.gamma=0.5", "learner.gamma=0.9"]
    assert runs[0].result.weights_sha256 != runs[1].result.weights_sha256
    assert runs[1].result.weights_sha256 == alone.result.weights_sha256
    assert runs[1].evaluate().return_mean == alone.result.return_mean

    longer = runner.resume("sweep", make, demos, {"total_steps": 64})
    assert [run.result.steps for run in longer] == [64, 64]
    written = runner.report(longer, "report.html")
    rows = csv.DictReader(written.table.read_text().splitlines())
    counted = {float(row["env_steps"]) for row in rows if row["kind"] == "run"}
    assert counted == {run.result.env_steps for run in longer}
    assert Page(written._repr_html_()).tags == {"iframe"}


@pytest.mark.slow
def test_a_sweep_finds_an_environment_that_only_its_caller_has_registered():
    gymnasium.register("OnlyHere-v0", lambda: tasks.Keyed(), max_episode_steps=40)
    grid = {"learner.net_arch": [[8], "nonsense"]}
    good, bad = runner.sweep("OnlyHere-v0", None, grid, tiny_settings("rl"))
    assert (good.result.status, bad.result.status) == ("finished", "failed")
    assert "learner.net_arch" in bad.result.error


@pytest.mark.slow
def test_a_search_gives_settings_that_train_takes(arrays):
    space, settings = {"learner.learning_rate": [1e-3, 1e-2]}, tiny_settings("bc")
    best = runner.search(pendulum, arrays, 2, settings, space, seeds=2, prune=False)
    assert best["learner.learning_rate"] in space["learner.learning_rate"]
    assert runner.train(pendulum, arrays, settings | best).result.status == "finished"
