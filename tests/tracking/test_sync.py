import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from runner.cli.sync import main
from runner.config.schema import MAY_CHANGE
from runner.errors import InputError, RunError
from runner.runs.record import RunInfo
from runner.tracking import close_parent, open_parent
from runner.tracking.fields import setting_tags
from runner.tracking.link import Link, link_lock
from runner.tracking.store import Store
from servers import free_port
from tracking.folders import EXPERIMENT, add_steps, make_folder, result, runs, steps_in


@pytest.fixture
def folder(tmp_path, uri):
    folder = make_folder(tmp_path / "one", uri)
    add_steps(folder, [100, 200, 300])
    folder.write_result(result(score=0.5))
    return folder


def sync(path, *words):
    assert main([f"run={path}", *words]) == 0


def test_a_run_that_was_never_tracked_arrives_whole_and_once(folder, client, capsys):
    sync(folder.path)
    sync(folder.path)
    first, second = capsys.readouterr().out.splitlines()
    assert "6 new points" in first and "0 new points" in second
    (run,) = runs(client)
    assert (run.info.run_name, run.info.status) == ("run-one", "FINISHED")
    assert run.data.params["learner.net_arch"] == "[64, 64]"
    assert run.data.tags["mlflow.source.git.commit"] == "abc123"
    assert run.data.tags["result.score"] == "0.5"
    points = client.get_metric_history(run.info.run_id, "disc/loss")
    assert sorted((p.step, p.value, p.timestamp - run.info.start_time) for p in points) == [
        (100, 1 / 100, 1000),
        (200, 1 / 200, 2000),
        (300, 1 / 300, 3000),
    ]
    assert folder.read_result() == result(score=0.5, mlflow_run_id=run.info.run_id)
    stored = Path(client.download_artifacts(run.info.run_id, "result.json"))
    assert json.loads(stored.read_text())["mlflow_run_id"] == run.info.run_id


def test_steps_that_a_resume_wrote_again_are_not_doubled(folder, client, uri):
    folder.write_result(result("failed", error="out of memory"))
    sync(folder.path)
    assert runs(client)[0].info.status == "FAILED"
    make_folder(folder.path, uri, total_steps=500)
    again = [{"step": s, "train_seconds": s / 7, "disc/loss": 1 / s} for s in (200, 250, 300, 500)]
    folder.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in again))
    folder.write_result(result())
    sync(folder.path)
    (run,) = runs(client)
    assert steps_in(client, run.info.run_id) == [100, 200, 250, 300, 500]
    assert (run.data.params["total_steps"], run.data.tags["config.total_steps"]) == ("300", "500")
    assert run.info.status == "FINISHED" and "result.error" not in run.data.tags


def test_the_saved_policy_is_told_from_the_last_and_the_expert_stands_beside(folder, client):
    def points(key):
        return [(p.step, p.value) for p in client.get_metric_history(run.info.run_id, key)]

    def end(step, distance, policy_step):
        row = {"step": step, "train_seconds": 9, "eval/expert_distance": 0.9}
        with folder.metrics_file.open("a") as file:
            file.write(json.dumps(row | {"eval/success_rate": 0.0}) + "\n")
        figures = {"expert_distance": distance, "policy_step": policy_step, "success_rate": 1.0}
        figures |= {"steps": step, "cloned_start": {"expert_distance": 0.5}}
        folder.write_result(replace(result(), **figures))
        sync(folder.path)
        sync(folder.path)
        return runs(client)[0]

    folder.write_info(RunInfo(expert_own_distance=0.1))
    end(400, 0.3, policy_step=300)
    run = end(500, 0.2, policy_step=100)
    shown = run.data.metrics
    assert (shown["eval/expert_distance"], shown["result/expert_distance"]) == (0.9, 0.2)
    assert (shown["eval/success_rate"], shown["result/success_rate"]) == (0, 1)
    assert (shown["result/policy_step"], shown["cloned_start/expert_distance"]) == (100, 0.5)
    assert points("result/expert_distance") == [(400, 0.3), (500, 0.2)]
    assert points("expert/expert_distance") == [(400, 0.1), (500, 0.1)]
    assert not {"result/score", "result/return_mean", "expert/success_rate"} & set(shown)


@pytest.mark.parametrize(("weight", "said"), [("0.0", "false"), ("0.5", "true")])
def test_a_run_of_the_release_says_whether_it_cloned(weight, said, uri, client):
    stored = shutil.copytree(Path(__file__).parents[1] / "runs/format-1/finished", Path("old"))
    config = stored / "config.yaml"
    config.write_text(config.read_text().replace("bc_weight: 0.0", f"bc_weight: {weight}"))
    sync(stored, f"tracking.uri={uri}", f"tracking.experiment={EXPERIMENT}")
    (run,) = runs(client)
    assert (run.data.tags["result.cloning"], run.data.metrics["result/policy_step"]) == (said, 48)


def test_name_tags_and_notes_follow_the_folder_and_spare_edits_made_in_mlflow(folder, client, uri):
    def sent(name, **described):
        make_folder(folder.path, uri, name=name, **described).write_info(
            RunInfo(name=name, threads=1)
        )
        sync(folder.path)
        (run,) = runs(client)
        return run, (run.info.run_name, run.data.tags["mlflow.note.content"])

    run, shown = sent("first", tags={"robot": "left", "threads": "mine"}, notes="Why")
    assert (shown, run.data.tags["threads"]) == (("first", "Why"), "mine")
    assert len(client.search_runs([run.info.experiment_id], "tags.robot = 'left'")) == 1
    client.update_run(run.info.run_id, name="edited")
    client.set_tag(run.info.run_id, "mlflow.note.content", "Edited")
    assert sent("first", tags={"robot": "left"}, notes="Why")[1] == ("edited", "Edited")
    run, shown = sent("second", tags={}, notes="Because")
    assert shown == ("second", "Because") and "robot" not in run.data.tags


def test_every_setting_that_a_resume_may_change_is_a_tag():
    params = dict.fromkeys([*MAY_CHANGE, "seed"], "1")
    assert set(setting_tags(params)) == {f"config.{name}" for name in MAY_CHANGE}


def test_a_long_history_with_a_torn_last_line_of_a_killed_run(folder, client):
    folder.result_file.unlink()
    add_steps(folder, range(301, 1501))
    with folder.metrics_file.open("a") as file:
        file.write('{"step": 1501, "train_sec')
    sync(folder.path)
    (run,) = runs(client)
    assert run.info.status == "KILLED"
    assert steps_in(client, run.info.run_id) == [100, 200, *range(300, 1501)]


def test_a_run_that_is_training_stays_running_or_is_left_to_its_mirror(folder, client):
    folder.result_file.unlink()
    with folder.locked():
        sync(folder.path)
        assert runs(client)[0].info.status == "RUNNING"
        with link_lock(folder.path), pytest.raises(InputError, match="still training"):
            sync(folder.path)


def test_a_kill_before_the_run_id_was_saved_makes_no_second_run(folder, client):
    sync(folder.path)
    link = Link.read(folder.path)
    replace(link, uri=None, run_id=None).write(folder.path)
    sync(folder.path)
    assert [run.info.run_id for run in runs(client)] == [link.run_id]


def test_a_run_made_by_a_request_that_arrived_late_is_removed(folder, client):
    sync(folder.path)
    link = Link.read(folder.path)
    client.create_run(runs(client)[0].info.experiment_id, tags={"runner.key": link.key})
    sync(folder.path)
    assert [run.info.run_id for run in runs(client)] == [link.run_id]


def test_another_store_gets_a_copy_and_the_first_keeps_its_run(folder, client, empty_database):
    sync(folder.path)
    first = folder.read_result().mlflow_run_id
    shutil.copy(empty_database, "other.db")
    sync(folder.path, "tracking.uri=sqlite:///other.db", "tracking.experiment=copies")
    (copy,) = runs(type(client)(f"sqlite:///{Path.cwd()}/other.db"), "copies")
    assert copy.data.metrics["disc/loss"] == 1 / 300
    assert folder.read_result().mlflow_run_id == copy.info.run_id != first
    sync(folder.path)
    assert [run.info.run_id for run in runs(client)] == [first]


def test_a_deleted_run_is_made_anew_but_a_deleted_experiment_is_named(folder, client):
    sync(folder.path)
    client.delete_run(folder.read_result().mlflow_run_id)
    sync(folder.path)
    (run,) = runs(client)
    assert steps_in(client, run.info.run_id) == [100, 200, 300]
    client.delete_experiment(run.info.experiment_id)
    with pytest.raises(RunError, match="experiment 'tests' was deleted"):
        sync(folder.path)


def test_names_and_values_that_mlflow_refuses_still_arrive(folder, client, uri):
    kwargs = {"a[0]@x=y": 1, "../up": "x" * 9000, "url": "https://me:hunter2@host/data"}
    make_folder(folder.path, uri, env={"kwargs": kwargs | {f"k{i}": i for i in range(150)}})
    sync(folder.path)
    params = runs(client)[0].data.params
    assert params["env.kwargs.a_0__x_y"] == "1"
    assert params["env.kwargs.../up"] == "x" * 5000
    assert params["env.kwargs.url"] == "https://me:***@host/data"
    assert params["env.kwargs.k149"] == "149"


def test_failures_name_their_cause_and_no_password(folder, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        sync(tmp_path / "nothing")
    with pytest.raises(RunError, match="Connection refused") as failure:
        sync(folder.path, f"tracking.uri=http://me:hunter2@127.0.0.1:{free_port()}")
    assert "hunter2" not in str(failure.value)
    for line in ("junk", '{"step": 1}', '{"step": 1, "train_seconds": 1, "loss": "high"}'):
        folder.metrics_file.write_text(f"{line}\n")
        with pytest.raises(RunError, match="damaged line at byte 0"):
            sync(folder.path)


def test_a_sweep_has_one_parent_that_can_be_reopened(tmp_path, uri, client):
    sweep = tmp_path / "sweep"
    sweep.mkdir()
    parent = open_parent(sweep, uri, EXPERIMENT, "learners")
    job = make_folder(sweep / "0", uri, {"path": str(sweep), "parent_run_id": parent})
    job.write_result(result())
    sync(job.path)
    (sweep / "report.html").write_text("<p>SAC wins")
    assert close_parent(sweep, uri, EXPERIMENT, "failed", [sweep / "report.html"]) == parent
    assert client.get_run(parent).info.status == "FAILED"
    assert [file.path for file in client.list_artifacts(parent)] == ["report.html"]
    assert client.get_run(job.read_result().mlflow_run_id).data.tags["mlflow.parentRunId"] == parent
    assert open_parent(sweep, uri, EXPERIMENT, "learners") == parent
    assert client.get_run(parent).info.status == "RUNNING"


def test_a_sweep_whose_store_was_down_is_nested_by_sync(tmp_path, uri, client, caplog):
    sweep = tmp_path / "sweep"
    sweep.mkdir()
    assert open_parent(sweep, f"http://127.0.0.1:{free_port()}", EXPERIMENT, "seeds") is None
    (warning,) = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert f"sync run={sweep}" in warning.message
    for name, status in (("0", "finished"), ("1", "failed")):
        job = make_folder(sweep / name, uri, {"path": str(sweep), "parent_run_id": None})
        job.write_result(result(status))
    sync(sweep)
    found = {run.info.run_name: run for run in runs(client)}
    assert {name: run.info.status for name, run in found.items()} == {
        "seeds": "FAILED",
        "run-0": "FINISHED",
        "run-1": "FAILED",
    }
    parents = {found[name].data.tags["mlflow.parentRunId"] for name in ("run-0", "run-1")}
    assert parents == {found["seeds"].info.run_id}


def test_names_that_mlflow_would_merge_stay_apart(folder, client, uri):
    kwargs = {"a@b": 1, "a_b": 2, "a#b": 3, "x" * 300 + "1": 4, "x" * 300 + "2": 5}
    make_folder(folder.path, uri, env={"kwargs": kwargs})
    rows = [{"step": 1, "q[0]": 1}, {"step": 2, "q(0)": 2}]
    folder.metrics_file.write_text(
        "".join(json.dumps(r | {"train_seconds": 1}) + "\n" for r in rows)
    )
    sync(folder.path)
    sync(folder.path)
    data = runs(client)[0].data
    assert sorted(text for key, text in data.params.items() if "kwargs" in key) == list("12345")
    assert data.params["env.kwargs.a_b"] == "2"
    assert sorted(value for key, value in data.metrics.items() if key[0] == "q") == [1, 2]


def test_the_result_is_replaced_whole_and_only_by_the_holder_of_the_folder(folder, client):
    before = folder.result_file.read_bytes()
    with folder.locked():
        sync(folder.path)
    assert folder.result_file.read_bytes() == before
    with folder.result_file.open("rb") as early_reader:
        sync(folder.path)
        assert early_reader.read() == before
    assert folder.read_result().mlflow_run_id == runs(client)[0].info.run_id


@pytest.mark.parametrize("name, path", [("tests", "/Shared/tests"), ("/Users/a/b", "/Users/a/b")])
def test_databricks_gets_an_experiment_name_that_is_a_path(name, path, folder, uri):
    store = Store(uri)
    store.uri = "databricks://profile"  # its client still writes to the local store
    run = store.open_run(folder.path, name, "one")
    assert store.client.get_experiment(run.info.experiment_id).name == path
