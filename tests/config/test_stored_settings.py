"""Names that the manual shows, and settings that were stored before a key existed."""

import pkgutil
from collections import Counter

import pytest
import yaml

from runner.config.compose import compose
from runner.errors import InputError
from runner.migrations import settings
from runner.runs.folder import RunFolder
from running import finish, resume, tiny


@pytest.mark.parametrize(
    "name",
    [
        *("runner:train", "runner:resume", "runner:Run", "runner:InputError", "runner:RunError"),
        *("runner.cli.main:main", "runner.tracking.serving", "runner.devices.simulated"),
        *("runner.conf", "runner.multirun", "runner.sweeps.job", "runner.sweeps.supervisor"),
    ],
)
def test_a_name_that_scripts_and_stored_files_use_imports(name):
    assert pkgutil.resolve_name(name).__name__.endswith(name.split(":")[-1])


def test_the_simulated_devices_traffic_is_still_a_counter():
    assert isinstance(pkgutil.resolve_name("runner.devices.simulated.traffic"), Counter)


def test_tuned_values_can_be_dropped_and_are_never_passed_over_silently(write):
    assert compose(["env=hopper"]).total_steps == 30_000
    assert compose(["env=hopper", "~tuned/algo_env"]).total_steps == 300_000
    write("tuned/both/gail_pendulum_sac", "# @package _global_\ntotal_steps: 777")
    with pytest.raises(InputError, match="Move them to tuned/algo_env"):
        compose(["--config-dir=conf"])


def test_the_scarce_recipe_can_be_added():
    assert compose(["+tuned=scarce_gail"]).learner.expert_value == "average"
    walker = compose(["env=walker2d", "+tuned=scarce_gail"])
    assert (walker.total_steps, walker.algo.bc_weight) == (300_000, 0)
    assert compose(["env=hopper", "+tuned=scarce_gail"]).total_steps == 160_000


def test_a_name_is_a_label_and_cannot_be_another_algorithms():
    assert compose(["algo.name=mine"]).algo.target == compose([]).algo.target
    with pytest.raises(InputError, match="write algo=airl"):
        compose(["algo.name=airl"])


def forget(folder, *keys):
    file = RunFolder(folder).config_file
    values = yaml.safe_load(file.read_text())
    for key in keys:
        section, _, leaf = key.rpartition(".")
        del (values[section] if section else values)[leaf]
    file.write_text(yaml.safe_dump(values))


def test_stored_settings_that_lack_newer_keys_resume_with_the_defaults():
    whole = finish("whole", *tiny("airl"), "total_steps=64")
    finish("run", *tiny("airl"))
    forget("run", "callbacks", "algo._target_", "learner._target_", "learner.tau", "algo.absorbing")
    assert resume("run", total_steps=64).weights_sha256 == whole.weights_sha256


def test_a_lacking_key_gets_its_old_behaviour_or_the_default_and_never_a_tuned_value(monkeypatch):
    folder = RunFolder(".")
    folder.write_settings(compose(["env=hopper", "learner.gamma=0.5"]).model_dump())
    forget(".", "learner.tau", "learner.actor_every")
    old = {"learner.tau": 0.25, "learner.gamma": 0.75}
    monkeypatch.setitem(settings.OLD_BEHAVIOUR, ("learner", "sac"), old)
    learner = folder.read_config().learner
    assert (learner.tau, learner.gamma, learner.actor_every) == (0.25, 0.5, 2)
