"""Short runs for the tests, in this process and as commands."""

import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path

import pytest
import yaml

import tasks
from runner import demos
from runner.config.compose import compose
from runner.devices.generators import seed_generators
from runner.devices.resolve import resolve_device
from runner.envs.factory import EnvFactory
from runner.envs.instances import Instances, new_pool
from runner.envs.probe import take_probe
from runner.runs.folder import RunFolder
from runner.system.signals import StopRequest
from runner.training import experiment
from runner.training.build import build_algorithm
from runner.training.prepare import Inputs, load_demonstrations

QUIET = ["tracking.enabled=false", "device=cpu"]
# After `tiny`: the MuJoCo presets' way of updating, with enough updates and expert rows to show it.
SCARCE_RECIPE = ["+tuned=scarce_gail", "learner.gradient_steps=4", "learner.expert_share=0.125"]
SCARCE_RECIPE += ["learner.lr_decay=0.4"]
# After `tiny`: the two stages of the default recipe that it leaves out.
WHOLE_RECIPE = ["algo.bc_start_steps=5000", "policy.select=closest", "policy.episodes=1"]


def options(group):
    """The options of a config group, so that new ones join the tests by themselves."""
    files = (resources.files("runner.conf") / group).iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


# Every algorithm with every learner that it takes.
PAIRS = [
    (algo, learner)
    for algo in options("algo")
    for learner in options("learner")
    if learner == "sac" or algo not in ("sqil", "iq")
]


def marked(device):
    return pytest.param(device, marks=[pytest.mark.gpu] if device == "cuda" else [])


DEVICES = [marked(device) for device in options("device") if device != "auto"]
# The simulated device takes its time, so the quick tests try it only where it tells the most.
DEVICES_LATER = ["cpu", pytest.param("simulated", marks=pytest.mark.slow), marked("cuda")]
ACCELERATORS = [marked("simulated"), marked("cuda")]


def tiny(algo="gail", learner="sac"):
    """Settings for a run that passes every stage in a moment."""
    words = [f"algo={algo}", f"learner={learner}", *QUIET, "env.n_envs=2", "log.every=16"]
    words += ["eval.episodes=2", "eval.every=0", "eval.max_episode_steps=40", "checkpoint.every=0"]
    words += ["learner.net_arch=[16,16]", "learner.batch_size=16", "policy.select=last"]
    words += ["env.probe_steps=50", f"total_steps={8 if algo == 'bc' else 48}"]
    if learner == "sac":
        words += ["learner.learning_starts=32", "learner.gradient_steps=1", "learner.lr_decay=0"]
    else:
        words += ["learner.n_steps=12", "learner.n_epochs=2"]
    if algo in ("gail", "airl"):
        words += ["algo.discriminator.updates=2", "algo.discriminator.batch_size=16"]
        words += ["algo.bc_start_steps=0"]
    if algo == "dagger":
        words += ["algo.expert=tasks.any_expert", "algo.expert_steps=16", "algo.updates=1"]
    return words


def custom(name, episodes=20, **kwargs):
    """Settings for one of `tasks`, with its expert's demonstrations in the current folder."""
    path = Path(f"{name}.npz").resolve()
    demos.save(path, **tasks.expert_arrays(name, episodes, **kwargs))
    extras = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return ["env=custom", f"env.id=tasks:{name}-v0", f"demos.path={path}", *extras]


@cache
def _composed(words):
    return compose(words)


def composed(words):
    """Composing takes half of a short run's time, so it is done once unless files have a say."""
    local = any(
        word.startswith(("-", "algo.expert", "algo._target_")) or "$" in word for word in words
    )
    return compose(words) if local else _composed(words).model_copy(deep=True)


def train(folder, *words, stop=None):
    launch = experiment.Launch(stop or StopRequest(), progress_bar=False)
    return experiment.start(composed(words), RunFolder(folder), launch)


def finish(folder, *words):
    result = train(folder, *words)
    assert result.status == "finished", result.error
    return result


def resume(folder, stop=None, **changes):
    launch = experiment.Launch(stop or StopRequest(), progress_bar=False)
    return experiment.resume(RunFolder.existing(folder), changes, launch)


class StopAfter(StopRequest):
    """Asks to stop at the given safe point, as a SIGTERM just before it would."""

    def __init__(self, checks):
        self.left = checks

    def check(self):
        self.left -= 1
        if self.left < 0:
            self.handle(15)
        super().check()


def assemble(*words, clone=None, **inputs):
    """The algorithm and its environments, as a run builds them."""
    config = compose(list({word.partition("=")[0]: word for word in words}.values()))
    choice = resolve_device(config.device)
    seed_generators(config.seed, choice.device)
    factory = EnvFactory(config.env)
    task, instances = factory.describe(), Instances(factory)
    probe = take_probe(instances, task, config.seed, config.algo.learns_from_probe())
    task = replace(task, probe=probe)
    found = load_demonstrations(config, task, choice.device)
    algorithm = build_algorithm(Inputs(config, choice, instances, task, found, **inputs), clone)
    envs = new_pool(factory, config.env.n_envs)
    envs.start(config.seed)
    return algorithm, envs


def gradients(module):
    return {name: p.grad.clone() for name, p in module.named_parameters() if p.grad is not None}


def command(*words, **kwargs):
    arguments = [sys.executable, "-m", "runner", *map(str, words)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=600, **kwargs)


def launch(*words, **kwargs):
    arguments = [sys.executable, "-m", "runner", *map(str, words)]
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(arguments, **pipe, **kwargs)


def wait_until(condition, process, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def without_times(folder):
    lines = RunFolder(folder).read_metrics()
    return [{key: value for key, value in line.items() if "second" not in key} for line in lines]


def tiny_settings(algo="rl", learner="sac"):
    """`tiny` for the Python API."""
    return {
        key: yaml.safe_load(value) for key, value in (w.split("=") for w in tiny(algo, learner))
    }


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock")
    return {file: file.read_bytes() for file in files}
