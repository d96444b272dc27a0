"""A file that the user names is written whole, and never over one that they may still want."""

import resource
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest

import runner
from runner.cli.main import main
from runner.errors import InputError
from runner.reports import save_curves
from runner.system.files import Output
from running import finish, tiny, train

MINE = b"obs_0,action\n1,2\n"
COMMANDS = {
    "mine.csv": "report runs=run out=mine.html",
    "mine.html": "report runs=run out=mine.html",
    "run/report.csv": "report runs=run",
    "mine.png": "report runs=run out=mine.html plot=mine.png",
    "mine.gif": "evaluate run=run video=mine.gif",
    "mine.npz": "record run=run episodes=1 out=mine.npz",
    "mine.pt2": "export run=run out=mine.pt2",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("outputs")):
        finish("run", *tiny("bc"))
        return Path("run").resolve()


@pytest.fixture(autouse=True)
def run(finished, _own_launch_folder_and_log):
    shutil.copytree(finished, "run")


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow
def test_a_file_or_a_folder_in_the_way_is_kept(name, capsys):
    words, path = COMMANDS[name].split(), Path(name)
    path.write_bytes(MINE)
    before = set(Path().rglob("*"))
    assert main(words) == 2
    assert f"{name} already exists" in capsys.readouterr().err
    assert path.read_bytes() == MINE and set(Path().rglob("*")) == before
    path.unlink()
    path.mkdir()
    assert main([*words, "overwrite=true"]) == 2
    assert f"{name} is a folder" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["mine.csv", "mine.gif"])
def test_overwrite_replaces_it(name):
    Path(name).write_bytes(MINE)
    assert main([*COMMANDS[name].split(), "overwrite=true"]) == 0
    assert Path(name).read_bytes().startswith((b'"kind"', b"GIF8"))


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
@pytest.mark.slow
def test_a_report_replaces_an_earlier_one(kind):
    plot = save_curves([Path("run")], Path(f"curves.{kind}"))
    if kind == "png":
        assert main(["report", "runs=run"]) == 0
        assert main(["report", "runs=run", f"plot={plot}"]) == 0
    first = plot.stat().st_ino
    assert save_curves([Path("run")], plot).stat().st_ino != first


@pytest.mark.parametrize("name", ["mine.gif", "mine.mp4", "mine.npz"])
def test_a_full_disk_gets_our_message_and_leaves_the_earlier_file(name, capsys):
    words = COMMANDS.get(name, f"evaluate run=run video={name}").split()
    Path(name).write_bytes(MINE)
    with full_disk():
        status = main([*words, "overwrite=true"])
    assert status == 2
    assert f"Error: Cannot write {name}: File too large. Choose" in capsys.readouterr().err
    assert Path(name).read_bytes() == MINE
    assert {path.name for path in Path().iterdir()} == {"run", name}


def test_python_has_the_same_rule():
    Path("mine.pt2").write_bytes(MINE)
    with pytest.raises(InputError, match="overwrite=true"):
        runner.load("run").export("mine.pt2")
    assert Path("mine.pt2").read_bytes() == MINE


def test_a_file_that_appears_during_the_work_is_kept():
    output = Output("late.txt")
    output.write(b"first")
    output.write(b"its own again")
    with pytest.raises(InputError, match="already exists"), output.open() as scratch:
        scratch.write_bytes(b"ours")
        Path("late.txt").write_bytes(MINE)
    assert Path("late.txt").read_bytes() == MINE


@pytest.mark.parametrize("name", ["states.npz", "policy.zip", "metrics.jsonl", "run.json"])
def test_a_new_run_writes_over_nothing_in_its_folder(name):
    Path("mine").mkdir()
    Path("mine", name).write_bytes(MINE)
    with pytest.raises(InputError, match=f"{name} is in the run's way"):
        train("mine", *tiny("bc"))
    assert Path("mine", name).read_bytes() == MINE
