"""When Numba is used, and its cache of machine code."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import runner
from runner.errors import InputError
from runner.kernels.jit import TARGET
from runner.runs.folder import RunFolder
from running import StopAfter, command, finish, resume, tiny, train

NOTICE = "Compiling for this processor"
HASWELL = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
beyond_avx2 = pytest.mark.skipif("+avx512f" not in TARGET[2], reason="the quick tests suffice here")


def python(code, **variables):
    arguments = [sys.executable, "-c", code]
    return subprocess.run(arguments, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    "words, update, reason",
    [
        ([], "compiled", "Update: compiled."),
        (["learner.fast=false"], "torch", "learner.fast=false"),
        (["device=simulated"], "torch", "is for the CPU"),
        (["learner.features_extractor_class=networks.Sound"], "torch", "features extractor"),
        (["algo=rl", "algo._target_=config.plugins.Shy"], "compiled", "Update: compiled."),
        (["algo=rl", "algo._target_=config.plugins.Constant"], "compiled", "Update: compiled."),
    ],
)
def test_the_run_says_which_update_it_uses_and_why(words, update, reason):
    finish("run", *tiny("rl"), *words)
    assert RunFolder("run").read_info().update == update
    assert reason in Path("run/train.log").read_text()


def test_without_numba_the_message_names_the_way_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(InputError, match=r"needs Numba.*learner\.fast=false"):
        train("run", *tiny())
    finish("run", *tiny(), "learner.fast=false")


@pytest.mark.parametrize("learner", ["sac", "ppo"])
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.slow
def test_a_checkpoint_moves_between_the_two_updates(learner, fast):
    words = [*tiny("gail", learner), f"learner.fast={fast}"]
    whole = finish("whole", *words)
    train("moved", *words, stop=StopAfter(59))
    moved = resume("moved", **{"learner.fast": not fast})
    assert RunFolder("moved").read_info().update == ("torch" if fast else "compiled")
    assert moved.return_mean == pytest.approx(whole.return_mean, rel=1e-4)
    last = [RunFolder(name).read_metrics()[-1] for name in ("whole", "moved")]
    for name in (key for key in last[0] if key.startswith(("train/", "disc/"))):
        assert last[1][name] == pytest.approx(last[0][name], rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_commands_that_do_not_train_never_import_numba():
    finish("run", *tiny())
    commands = [["evaluate", "run=run"], ["record", "run=run", "episodes=1", "out=a.npz"]]
    commands += [["inspect"], ["report", "runs=run"]]
    done = python(f"""
import sys
from runner.cli.main import main
assert [main(words) for words in {commands}] == [0, 0, 0, 0]
assert not {{"numba", "llvmlite"}} & set(sys.modules)
""")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_of_sixteen_jobs_with_a_cold_cache_only_one_compiles_each_kernel():
    code = """
import runner.kernels.jit
print(flush=True)
input()
from runner.kernels.replay import gather, sum_rewards
print(*(kernel.stats.cache_misses.total() for kernel in (gather, sum_rewards)))
"""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    options["env"] = os.environ | {"NUMBA_CACHE_DIR": "cache"}
    jobs = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(16)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:  # all at once
        job.stdin.write(b"\n")
    compiled = np.array([job.communicate()[0].split() for job in jobs], int)
    assert compiled.sum(0).tolist() == [1, 1]
    assert [job.returncode for job in jobs] == [0] * 16


@pytest.mark.slow
def test_a_run_says_that_it_compiles_and_the_next_does_not(monkeypatch):
    warm = finish("warm", *tiny("bc"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("cache").resolve()))
    for name, compiles in (("first", True), ("second", False)):
        done = command(*tiny("bc"), f"hydra.run.dir={name}")
        assert (NOTICE in done.stdout + done.stderr) == compiles
        assert RunFolder(name).read_result().weights_sha256 == warm.weights_sha256


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_costs_only_time(monkeypatch):
    warm = finish("warm", *tiny("bc"))
    Path("file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("file/cache").resolve()))
    done = command(*tiny("bc"), "hydra.run.dir=run")
    assert "Set NUMBA_CACHE_DIR to a folder that you can write to" in done.stderr
    assert RunFolder("run").read_result().weights_sha256 == warm.weights_sha256


@pytest.mark.slow
@on_x86
def test_each_processor_has_a_cache_of_its_own_outside_the_installation():
    code = """
import json, runner.kernels.replay as module
print(json.dumps(module.gather.stats.cache_path))
"""
    home = str(Path("home").resolve())
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    paths = {
        json.loads(python(code, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR="", **target).stdout)
        for target in (HASWELL, generic)
    }
    assert len(paths) == 2
    assert all(path.startswith(home) for path in paths)


@pytest.mark.slow
def test_only_a_change_to_the_kernels_needs_a_new_cache():
    copy = shutil.copytree(Path(runner.__file__).parent, Path("copy/runner").absolute())
    code = "import runner.kernels.jit as jit; print(jit._cache_folder())"
    folders = []
    for changed in ("errors.py", "learners/sac/update.py", "kernels/constants.py"):
        (copy / changed).write_text((copy / changed).read_text() + "# changed\n")
        folders.append(python(code, PYTHONPATH=str(copy.parent), NUMBA_CACHE_DIR="cache").stdout)
    assert folders[0] == folders[1] != folders[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        pytest.param(HASWELL, id="avx2", marks=beyond_avx2),
        pytest.param(
            {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"},
            id="four-lanes-and-bounds-checked",
        ),
    ],
)
def test_the_kernels_tests_pass_when_compiled_otherwise(variables):
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("agreement", "numerics")]
    done = python(f"import pytest; raise SystemExit(pytest.main({[*files, '-q']}))", **variables)
    assert done.returncode == 0, done.stdout[-3000:]


@pytest.mark.slow
def test_a_file_system_with_no_flock_does_not_hang_a_run():
    code = f"""
import errno, fcntl, signal
def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = flock
signal.alarm(200)
from runner.cli.main import main
assert main({[*tiny("bc"), "hydra.run.dir=run"]}) == 0
open("run/.lock", "w").close()  # as a folder from another file system has it
assert main(["resume=run", "total_steps=9"]) == 0
"""
    done = python(code)
    assert done.returncode == 0, done.stderr
    assert RunFolder("run").read_info().update == "compiled"
