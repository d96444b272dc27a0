"""A project's folder is renamed, with the store, the runs and the demonstrations in it."""

import os
import shutil
from pathlib import Path

import pytest
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from runner.cli.main import main
from runner.runs.folder import RunFolder
from runner.tracking.store import Store
from running import command, custom, tiny
from tracking.folders import make_folder, result, runs


@pytest.fixture
def old(tmp_path, empty_database):
    old = tmp_path / "old #1"
    old.mkdir()
    shutil.copy(empty_database, old)
    os.chdir(old)
    return old


def synced(project, name):
    folder = make_folder(project / name, f"sqlite:///{project}/mlflow.db")
    folder.write_result(result())
    assert main(["sync", f"run={folder.path}"]) == 0
    return folder


def stored_runs(project, experiment="tests"):
    return runs(Store(f"sqlite:///{project}/mlflow.db").client, experiment)


def artifacts(run):
    """As the interface finds them. A client would remember where they were."""
    return {file.path for file in get_artifact_repository(run.info.artifact_uri).list_artifacts("")}


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_artifacts_follow_the_project(relocate, old):
    synced(old, "first")
    new = Path(relocate(old, old.with_name("new %j")))
    synced(new, "second")
    assert len(list(new.glob("mlartifacts/*/artifacts/config.yaml"))) == 2
    assert len(list(old.glob("mlartifacts/*"))) == old.exists() == (relocate is shutil.copytree)
    shutil.rmtree(old, ignore_errors=True)
    assert ["config.yaml" in artifacts(run) for run in stored_runs(new)] == [True, True]


def test_a_place_for_artifacts_that_the_user_chose_is_kept(old, tmp_path):
    place = (tmp_path / "mlartifacts").as_uri()
    Store(f"sqlite:///{old}/mlflow.db").client.create_experiment("tests", place)
    synced(old, "first")
    assert stored_runs(old)[0].info.artifact_uri.startswith(place)


def test_a_run_that_left_its_store_behind_goes_to_the_default_one(old, tmp_path, uri, capsys):
    moved = synced(old, "first").path.rename(tmp_path / "first")
    os.chdir(tmp_path / "a store #1")
    shutil.rmtree(old)
    assert main(["sync", f"run={moved}"]) == 0
    assert "is gone, so the default store" in capsys.readouterr().err
    assert len(stored_runs(Path.cwd())) == 1 and not old.exists()


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [False, True])
def test_a_resume_finds_the_store_and_the_demonstrations(sweep, old, tmp_path):
    where = ["-m", "hydra.sweep.dir=out"] if sweep else ["hydra.run.dir=out/0"]
    assert main([*tiny(), *custom("Hover", 2), "tracking.enabled=true", *where]) == 0
    new = old.rename(old.with_name("new"))
    os.chdir(tmp_path)
    done = command(f"resume={new}/out{'' if sweep else '/0'}", "total_steps=60")
    assert done.returncode == 0, done.stderr
    assert not old.exists()
    found = {run.info.run_id: run for run in stored_runs(new, "gail-runner")}
    run = found[RunFolder(new / "out/0").read_result().mlflow_run_id]
    assert (len(found), run.data.tags["result.steps"]) == (1 + sweep, "60")
    assert "policy.zip" in artifacts(run)
