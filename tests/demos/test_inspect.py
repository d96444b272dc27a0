import json
import subprocess
import sys

import numpy as np
import pytest

from runner.cli.inspect import main
from runner.errors import InputError


@pytest.fixture
def path(tmp_path):
    """Two Pendulum episodes with returns of -200 and -600."""
    np.savez(
        tmp_path / "d.npz",
        obs=np.linspace([0.6, 0.8, -3.0], [0.7, 0.8, 0.0], 400),
        acts=np.linspace(-1, 1, 400),
        rews=np.repeat([-1.0, -3.0], 200),
        dones=np.arange(1, 401) % 200 == 0,
        seed=7,
    )
    return f"demos.path={tmp_path / 'd.npz'}"


def test_json_is_one_object_with_the_figures(path, capsys):
    assert main([path, "env=pendulum", "demos.subsample=10", "json=true"]) == 0

    found = json.loads(capsys.readouterr().out)
    assert (found["episodes"], found["transitions"], found["return_mean"]) == (2, 400, -400)
    assert (found["return_min"], found["return_std"], found["length_max"]) == (-600, 200, 200)
    assert (found["fits"], found["truncated"], found["selected_transitions"]) == (True, 2, 40)
    assert found["fields"]["observations"]["low"] == [0.6, 0.8, -3]
    assert found["unused"] == ["seed"]
    [warning] = found["warnings"]
    assert "look scaled to [-1, 1]" in warning


def test_text_shows_figures_shapes_warnings_and_the_verdict(path, capsys):
    assert main([path, "env=pendulum"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "Episodes 2 (2 truncated) Transitions 400" in shown
    assert "mean -400.00" in shown
    assert "observations obs (3,) float64 -3 0.8" in shown
    assert "'obs' is read as observations, because of its name." in shown
    assert "An end before the step limit is a termination, because one flag marks both" in shown
    assert "Warning: actions look scaled to [-1, 1]" in shown
    assert shown.endswith("Fits Pendulum-v1.")


def test_with_no_env_the_file_is_only_described(path, capsys):
    assert main([path, "json=true"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["env"], found["fits"], found["return_mean"]) == (None, None, -400)


def test_another_environments_data_is_described_and_gives_status_2(path):
    words = ["inspect", path, "env=cartpole", "json=true"]
    done = subprocess.run([sys.executable, "-m", "runner", *words], capture_output=True, text=True)

    found = json.loads(done.stdout)
    assert (done.returncode, found["fits"], found["episodes"]) == (2, False, 2)
    assert "'obs' has shape (3,), but the observations of CartPole-v1" in found["problem"]
    assert found["problem"] in done.stderr


def test_keys_come_from_the_command_line(path, capsys):
    main([path, "demos.keys.observations=[obs,acts]", "demos.keys.actions=rews", "json=true"])
    fields = json.loads(capsys.readouterr().out)["fields"]
    assert (fields["observations"]["shape"], fields["actions"]["min"]) == ([4], -3)


def test_a_mistyped_json_value_is_refused(path):
    with pytest.raises(InputError, match="json='ture' is not allowed"):
        main([path, "json=ture"])


def test_positions_ranges_and_a_list_of_paths_come_from_the_command_line(tmp_path, capsys):
    for name in ("a.npy", "b.npy"):
        np.save(tmp_path / name, np.linspace([-1, 0, 0, 0, 2], [-1, 1, 1, 1, 2], 200))
    keys = "demos.keys={rewards:0,observations:1:4,actions:4}"
    for path in (f"[{tmp_path}/a.npy,{tmp_path}/b.npy]", f"{tmp_path}/[ab].np*"):
        main([f"demos.path={path}", keys, "env=pendulum", "json=true"])
        found = json.loads(capsys.readouterr().out)
        assert (found["episodes"], found["return_mean"]) == (2, -200)
        assert (
            "'array[1:4]' is read as observations, because demos.keys says so."
            in found["decisions"]
        )
