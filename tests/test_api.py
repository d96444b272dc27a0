import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import runner
import tasks
from runner.cli.main import main
from runner.config.compose import CommandLine

SETTINGS = {
    "learner": "ppo",
    "learner.n_steps": 8,
    "learner.lr_decay": 0,
    "device": "cpu",
    "total_steps": 128,
    "eval": {"episodes": 2, "every": 0},
    "policy.select": "last",
    "tracking.enabled": False,
}


def make_env():
    return gymnasium.wrappers.TimeLimit(tasks.Keyed(), 40)


@pytest.mark.parametrize("text", ["plain", "${oc.env:HOME}", r"a\${b", "${"])
def test_a_config_can_refer_to_text_that_was_given_in_python(text):
    line = CommandLine(["name='${notes}'"])
    settings = line.settings(line.compose(), {"notes": text})
    assert settings["name"] == settings["notes"] == text


def test_trains_from_arrays_and_a_function_and_resumes(capsys):
    demos = tasks.expert_arrays("Keyed", 3)
    settings = SETTINGS | {"algo.bc_start_steps": 100}
    run = runner.train(make_env, demos, settings)
    assert run.result.expert_return == pytest.approx(demos["rewards"].sum() / 3)
    assert run.evaluate().return_mean == run.result.return_mean
    action, _ = run.policy().predict(make_env().reset(seed=0)[0], deterministic=True)
    assert tasks.Keyed.action_space.contains(action)

    assert main([f"resume={run.folder}", "total_steps=256"]) == 2
    assert "came from a Python function" in capsys.readouterr().err
    longer = runner.resume(run.folder, make_env, demos, {"total_steps": 256})
    whole = runner.train("tasks:Keyed-v0", demos, settings | {"total_steps": 256})
    assert longer.result.weights_sha256 == whole.result.weights_sha256


def test_a_setting_from_python_reaches_the_defaults_that_follow_from_it():
    run = runner.train("Pendulum-v1", "bundled:pendulum", SETTINGS | {"algo.state_only": True})
    assert not run.result.cloning


def test_bad_input_and_failure_raise():
    with pytest.raises(runner.InputError, match="a function that returns a new environment"):
        runner.train(make_env())
    with pytest.raises(runner.InputError, match=r"learner\.batchsize is not a setting"):
        runner.train(make_env, settings={"learner.batchsize": 3})
    with pytest.raises(runner.RunError, match="the simulator broke"):
        runner.train(lambda: tasks.Faulty("crash"), settings=SETTINGS | {"algo": "rl"})


@pytest.mark.slow
def test_the_walk_through_from_a_controller_to_onnx_works_as_written():
    page = (Path(__file__).parents[1] / "docs" / "deploying.md").read_text()
    (_, module), *steps = blocks(page.split("\n## Recording")[0])
    Path("swing.py").write_text(module)
    alone = "\nimport sys; assert not {'torch', 'runner'} & set(sys.modules)"
    *_, output = (perform(kind, code + alone * (kind == "python")) for kind, code in steps)
    assert float(output.split()[-1]) > -300  # random actions return about -1,200


def blocks(text):
    return re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)


def perform(language, code):
    script = code.replace("python -m", f"{sys.executable} -m")
    program = [sys.executable, "-c"] if language == "python" else ["sh", "-ec"]
    done = subprocess.run([*program, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_tutorial_works_as_written():
    page = (Path(__file__).parents[1] / "docs" / "your-own-task.md").read_text()
    outputs = [perform(*block) for block in blocks(page.split("\n## A network")[0])]
    scores = [float(score) for score in re.findall(r"  score +(\S+)", "".join(outputs))]
    assert len(scores) == 2
    assert min(scores) >= 0.9
