"""Installed as users install it, the package trains in an empty folder and takes a plug-in."""

import json
import os
import re
import shutil
import site
import subprocess
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def run(*arguments, **kwargs):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment, **kwargs)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, tmp_path):
    """Make a virtual environment that has the package, and return its bin folder."""
    clone = tmp_path / "clone"
    for name in ("src", "conf", "multirun"):
        shutil.copytree(
            ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path / "dist", clone)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
            run("git", *words, cwd=clone)
        requirement = f"git+file://{clone}"
    run(python, "-m", "pip", "install", "--no-deps", requirement)
    shutil.rmtree(clone)
    # The dependencies are borrowed. A plain path does not bring the editable install with it.
    (packages,) = (tmp_path / "env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    assert run(python, "-c", "import runner; print(runner.__file__)").startswith(str(packages))
    return python.parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return install("wheel", tmp_path_factory.mktemp("wheel"))


def assert_the_readmes_example_works(programs):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    Path("example.py").write_text(f"{code}print(run.result.score, action[0])")
    score, action = map(float, run(programs / "python", "example.py").split()[-2:])
    assert score > 0.9 and action > 0.5


def test_the_readmes_example_runs_from_a_wheel(wheel):
    assert_the_readmes_example_works(wheel)


def test_from_a_git_url_it_trains_in_an_empty_folder(tmp_path):
    programs = install("git", tmp_path)
    assert_the_readmes_example_works(programs)
    (empty := tmp_path / "empty").mkdir()
    words = ["total_steps=600", "eval.every=0", "eval.episodes=2"]
    words += ["sweep=seeds", "seed=0", "learner.clone_search=false"]
    run(programs / "gail-runner", *words, cwd=empty)
    results = [json.loads(path.read_text()) for path in empty.glob("outputs/**/result.json")]
    assert len(results) == 1
    assert all(result["status"] == "finished" and result["mlflow_run_id"] for result in results)
    assert (empty / "mlflow.db").exists()


def test_a_copy_of_the_example_plugin_trains_resumes_sweeps_and_passes_the_simulated_device(wheel):
    project = Path(shutil.copytree(ROOT / "examples/plugin", "project")).absolute()
    (elsewhere := Path("elsewhere")).mkdir()
    program = [wheel / "python", "-m", "runner"]
    example = [*program, "--config-dir", "conf", "algo=example", "device=cpu", "total_steps=1000"]
    example += ["eval.every=0", "eval.episodes=2", "tracking.enabled=false"]
    # These keep the weights apart from the budget that a run began with, and from its device.
    example += ["learner.lr_decay=0", "policy.select=last", "learner.fast=false"]
    example += ["learner.learning_starts=560", "learner.gradient_steps=1"]

    def outcome(folder):
        result = json.loads((project / folder / "result.json").read_text())
        return result["status"], result["steps"], result["weights_sha256"]

    run(*example, "tracking.enabled=true", "hydra.run.dir=whole", cwd=project)
    whole = outcome("whole")
    assert whole[:2] == ("finished", 1000)
    assert json.loads((project / "whole/result.json").read_text())["mlflow_run_id"]

    run(*example, "total_steps=600", "hydra.run.dir=parts", cwd=project)
    run(*program, "resume=parts", "total_steps=800", cwd=project)
    run(*program, f"resume={project / 'parts'}", "total_steps=1000", cwd=elsewhere)
    assert outcome("parts") == whole

    run(*example, "device=simulated", "hydra.run.dir=simulated", cwd=project)
    assert outcome("simulated") == whole

    sweep = ["-m", "hydra/launcher=joblib", "algo.sigma=100.0,10.0", "hydra.sweep.dir=sweep"]
    run(*example, *sweep, "total_steps=800", cwd=project)
    run(*program, f"resume={project / 'sweep'}", "total_steps=1000", cwd=elsewhere)
    assert outcome("sweep/0") == whole
    assert outcome("sweep/1")[:2] == whole[:2]
    assert outcome("sweep/1") != whole
    assert "sigma" in (project / "sweep/report.csv").read_text()
