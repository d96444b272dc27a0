import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from runner.cli.main import main
from runner.errors import InputError
from runner.runs.checkpoints import Checkpoints
from runner.runs.folder import RunFolder
from running import (
    SCARCE_RECIPE,
    StopAfter,
    command,
    contents,
    custom,
    finish,
    launch,
    resume,
    tiny,
    train,
    wait_until,
    without_times,
)

WORDS = [*tiny(), "checkpoint.every=8", "eval.every=24"]


def checkpoints(name="run"):
    return sorted(Path(name, "checkpoints").iterdir())


@pytest.fixture
def whole():
    """The result of a run in run/, which is then left as a kill after its last checkpoint would."""
    result = finish("run", *WORDS)
    shutil.copytree("run", "whole")
    Path("run/result.json").unlink()
    Path("run/policy.zip").unlink()
    return result


def test_two_checkpoints_are_kept_and_hold_only_the_filled_buffer(whole):
    assert [path.name for path in checkpoints()] == ["step-000000000040.pt", "step-000000000048.pt"]
    content = torch.load(checkpoints()[0], weights_only=True)
    rows = content["state"]["algorithm"]["learner"]["buffer"]["filled"]["rows"]
    assert (content["format_version"], len(rows)) == (2, 40)
    assert rows.untyped_storage().nbytes() == rows.numel() * 4


def flip_a_weight(path):
    content = torch.load(path, weights_only=True)
    content["state"]["algorithm"]["learner"]["policy"]["actor.mu.bias"] += 1
    torch.save(content, path)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_weight,
        lambda path: path.write_bytes(path.read_bytes()[:999]),
        lambda path: path.write_text(""),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, whole, caplog):
    damage(checkpoints()[-1])
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"step": 4')
    assert resume("run").weights_sha256 == whole.weights_sha256
    assert "step-000000000048.pt is damaged" in caplog.text
    assert "Resuming from step 40" in caplog.text
    assert without_times("run") == without_times("whole")


def test_a_checkpoint_cannot_run_code(whole):
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("touched"),)

    for path in checkpoints():
        torch.save({"format_version": 1, "state": Touch()}, path)
    with pytest.raises(InputError, match=r"Every checkpoint .* is damaged"):
        resume("run")
    assert not Path("touched").exists()
    assert len(checkpoints()) == 2


def test_a_run_without_a_checkpoint_starts_over(whole):
    shutil.rmtree("run/checkpoints")
    assert resume("run").weights_sha256 == whole.weights_sha256
    assert without_times("run") == without_times("whole")


def test_a_newer_format_is_refused(whole):
    torch.save({"format_version": 3}, checkpoints()[-1])
    with pytest.raises(InputError, match=r"format version 3.*Upgrade gail-runner"):
        resume("run")


def test_a_finished_run_says_so(whole, capsys):
    before = Path("whole/result.json").read_text()
    assert main(["resume=whole"]) == 0
    assert "already finished" in capsys.readouterr().err
    assert Path("whole/result.json").read_text() == before


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_a_raised_budget_ends_as_the_longer_run_would(learner):
    words = [*tiny("gail", learner), "learner.lr_decay=0"]
    finish("short", *words, "total_steps=40")
    assert main(["resume=short", "total_steps=100", f"learner={learner}", "env=pendulum"]) == 0
    longer = finish("long", *words, "total_steps=100")
    assert RunFolder("short").read_result().weights_sha256 == longer.weights_sha256
    assert RunFolder("short").read_config().total_steps == 100


@pytest.mark.parametrize(
    "change, named",
    [
        ("learner.net_arch=[8]", "learner.net_arch"),
        ("learner=ppo", "learner.name"),
        ("env=hopper", "env.id"),
        ("env.kwargs.g=1", "env.kwargs.g"),
        ("seed=1", "seed"),
        ("total_steps=10", "Give 48 or more"),
        ("eval.evry=1", "eval.evry"),
    ],
)
@pytest.mark.slow
def test_a_change_that_would_corrupt_the_run_is_refused_by_name(change, named, whole, capsys):
    assert main(["resume=run", change]) == 2
    assert named in capsys.readouterr().err
    assert RunFolder("run").read_settings() == RunFolder("whole").read_settings()


def test_other_conditions_are_pointed_out(whole, caplog):
    assert resume("run", threads=2).status == "finished"
    assert "This resume changes threads from 1 to 2" in caplog.text


def test_demonstrations_may_move_but_not_change():
    train("run", *tiny(), *custom("Hover", 3), stop=StopAfter(50))
    Path("Hover.npz").rename("moved.npz")
    custom("Hover", 2)
    with pytest.raises(InputError, match=r"demos\.path.*hash.*1 of its 3 episodes are missing"):
        resume("run")
    assert resume("run", **{"demos.path": "moved.npz"}).status == "finished"


def test_an_environment_that_cannot_be_restored_starts_a_new_episode(caplog):
    words = ["env=custom", "env.id=tasks:Faulty-v0", "env.kwargs.fault=global_noise"]
    train("run", *tiny("rl"), *words, stop=StopAfter(50))
    assert resume("run").status == "finished"
    assert "cannot be restored exactly" in caplog.text


@pytest.mark.parametrize("fast", ["true", "false"])
def test_the_scarce_recipe_resumes_exactly_and_is_the_same_on_the_simulated_device(fast):
    words = [*tiny(), *SCARCE_RECIPE, "learner.buffer_size=34", "total_steps=40"]
    words += [f"learner.fast={fast}", "eval.max_episode_steps=1"]
    whole = finish("whole", *words).weights_sha256
    device = "device=cpu" if fast == "true" else "device=simulated"
    assert 34 < train("run", *words, device, stop=StopAfter(19)).steps < 40
    assert resume("run").weights_sha256 == whole


@pytest.mark.slow
def test_a_full_disk_fails_clearly_and_spares_the_last_checkpoint():
    """A limit on file size makes the real write fail part-way, once the buffer has grown."""
    words = [*tiny(), "total_steps=3000", "learner.learning_starts=2900", "checkpoint.every=500"]
    whole = finish("whole", *words, "checkpoint.keep=null")
    limit = sorted(path.stat().st_size for path in Path("whole/checkpoints").iterdir())[2] - 5000
    script = f"""
import resource, sys
from runner.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
sys.exit(main({[*words, "hydra.run.dir=run"]}))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "Cannot write the checkpoint" in done.stderr
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.suffix for path in checkpoints()] == [".pt", ".pt"]
    assert resume("run").weights_sha256 == whole.weights_sha256


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_and_says_how_to_go_on(number):
    words = [*tiny(), "total_steps=6000"]
    process = launch(*words, "hydra.run.dir=run")
    wait_until(lambda: len(RunFolder("run").read_metrics()) > 3, process)
    process.send_signal(signal.SIGSTOP)  # so that it is still the writer when the rival comes
    rival = command("resume=run")
    assert rival.returncode == 2
    assert "Another process is writing" in rival.stderr
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    output = process.communicate(timeout=20)[0]
    assert process.returncode == 128 + number
    assert f"python -m runner resume={Path('run').resolve()}" in output
    result = RunFolder("run").read_result()
    assert result.status == "interrupted"
    assert checkpoints()[-1].name == f"step-{result.steps:012d}.pt"
    assert resume("run").weights_sha256 == finish("whole", *words).weights_sha256


@pytest.mark.slow
def test_a_second_ctrl_c_stops_even_a_hung_environment():
    words = [
        "env=custom",
        "env.id=tasks:Faulty-v0",
        "env.kwargs.fault=hang",
        "env.kwargs.after=600",
    ]
    process = launch(*tiny("rl"), *words, "total_steps=9999", "hydra.run.dir=run")
    wait_until(Path("hanging").exists, process)
    process.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.send_signal(signal.SIGINT)
    assert process.wait(5) == 130


def with_algorithm_state(folder, change):
    checkpoints = Checkpoints(RunFolder(folder).checkpoints)
    step, state = checkpoints.latest()
    change(state["algorithm"])
    checkpoints.save(step, state)


@pytest.mark.parametrize(
    "algo, part",
    [("gail", "discriminator"), ("bc", "adam"), ("pwil", "room"), ("dagger", "labelled")],
)
def test_a_checkpoint_that_lacks_a_built_ins_state_is_refused(algo, part):
    finish("run", *tiny(algo))
    with_algorithm_state("run", lambda state: state.update(renamed=state.pop(part)))
    before = contents("run")
    with pytest.raises(InputError, match=f"holds no state for '{part}'"):
        resume("run", total_steps=64)
    assert contents("run") == before


def test_a_plug_ins_attribute_that_the_checkpoint_lacks_is_named(caplog):
    finish("run", *tiny("rl"), "algo._target_=config.plugins.Constant")
    with_algorithm_state("run", lambda state: state.pop("rounds"))
    assert resume("run", total_steps=64).status == "finished"
    assert "nothing for the algorithm's attribute rounds" in caplog.text
