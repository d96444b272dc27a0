"""Installed as users install it, the package trains in an empty folder."""

import json
import os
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_trains_in_an_empty_folder(source, tmp_path):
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
        run(python, "-m", "pip", "wheel", "--no-deps", "-w", "dist", clone)
        (requirement,) = Path("dist").glob("*.whl")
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

    (empty := tmp_path / "empty").mkdir()
    words = ["total_steps=600", "eval.every=0", "eval.episodes=2"]
    if source == "git":
        words += ["sweep=seeds", "seed=0,1"]
    run(tmp_path / "env/bin/gail-runner", *words, cwd=empty)
    results = [json.loads(path.read_text()) for path in empty.glob("outputs/**/result.json")]
    assert len(results) == (2 if source == "git" else 1)
    assert all(result["status"] == "finished" and result["mlflow_run_id"] for result in results)
    assert (empty / "mlflow.db").exists()
