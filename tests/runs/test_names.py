"""A run's name, tags and notes."""

from functools import partial
from pathlib import Path

import gymnasium
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import runner
from reports.pages import Page
from runner.cli.main import main
from runner.cli.sweep import plan_sweep
from runner.config.compose import CommandLine, compose, resolved
from runner.reports import write_report
from runner.reports.comparison import compare
from runner.reports.records import read_records
from runner.runs.folder import RunFolder
from running import contents, tiny, tiny_settings

NOTES = "It's <b>new</b>, with a=[1, 2]\nand more"


def test_they_reach_the_folder_and_the_report_and_split_no_group():
    words = [*tiny("bc"), "env.probe_steps=0"]
    assert main([*words, "name=../my run", "tags.v=1.10", "tags.a.b=x,y", f"notes={NOTES}"]) == 0
    (path,) = Path().glob("outputs/*/*")
    config = RunFolder(path).read_config()
    assert path.name.endswith("-..-my-run") and RunFolder(path).read_info().name == "../my run"
    assert (config.tags, config.notes) == ({"v": "1.10", "a.b": "x,y"}, NOTES)

    assert main([*words, "seed=1"]) == 0
    assert [len(group.runs) for group in compare(read_records([Path("outputs")])).groups] == [2]
    for root in (path, Path("outputs")):
        page, table = write_report([root], Path("page.html"))
        for text in ("../my run", "v=1.10, a.b=x,y", "It's <b>new</b>, with"):
            assert text in Page(page.read_text()).text and text in table.read_text()


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.text("a '\"\\,=[]{}#é\n", max_size=8).map(lambda text: f"a{text}"))
@example("ends in \\")
@example('"Best" so far')
def test_notes_arrive_as_typed(text):
    assert resolved(CommandLine([f"notes={text}"]).compose(), "notes") == text


def test_default_names_differ_and_show_a_function_by_its_name():
    def make_pole(g):
        return gymnasium.make("Pendulum-v1", g=g)

    quick = tiny_settings() | {"total_steps": 2, "env.probe_steps": 0}
    runs = [runner.train(partial(make_pole, 9), settings=quick) for _ in range(2)]
    first, second = (RunFolder(run.folder).read_info().name for run in runs)
    assert first != second and first.startswith("rl-sac-make_pole-s0-")
    assert read_records([runs[0].folder])[0].env.startswith("make_pole()#")
    with pytest.raises(runner.InputError, match="came from a Python function"):
        runner.resume(runs[0].folder, settings={"total_steps": 4})


def test_a_finished_run_can_be_described_anew_and_is_otherwise_untouched():
    given = {"name": "${odd}/1", "tags": {"a": 1, "b": True}, "total_steps": 2}
    folder = RunFolder(runner.train("Pendulum-v1", settings=tiny_settings() | given).folder)
    assert folder.path.name.endswith("-odd-1")
    before = contents(folder.path)
    assert main([f"resume={folder.path}", "name=new", "tags.a=null", "notes=1, 2"]) == 0
    config = folder.read_config()
    assert (folder.read_info().name, config.tags, config.notes) == ("new", {"b": "True"}, "1, 2")
    changed = {path.name for path, old in before.items() if path.read_bytes() != old}
    assert changed == {"config.yaml", "run.json"}


def test_a_sweeps_name_is_its_parents_and_no_part_of_a_label():
    folder, plan, _ = plan_sweep(["seed=0,1", "name=trial, again", "tags.seed=${seed}"])
    assert (plan.name, [job.name for job in plan.jobs]) == ("trial, again", ["seed=0", "seed=1"])
    assert folder.path.name.endswith("-trial-again-sweep")


@pytest.mark.parametrize(
    "word", ["tags.mlflow.runName=x", "tags.a=${algo.discriminator.net_arch}", "name=" + "x" * 121]
)
def test_what_mlflow_could_not_hold_is_refused(word):
    with pytest.raises(runner.InputError, match="is not allowed"):
        compose([word])
