"""Where the time goes: the loop by its parts, an update beside its products, and compilation."""

import argparse
import subprocess
import sys
import time
import timeit
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from common import ONE_THREAD, header, row, workspace
from runner.algos.adversarial import Adversarial
from runner.config.compose import compose
from runner.envs.pool import EnvPool
from runner.evaluation.evaluator import Evaluator
from runner.kernels.jit import kernel
from runner.kernels.mlp import Mlp, layer_parameters, layer_rows
from runner.kernels.products import add_outer_products, multiply
from runner.learners.base import Learner
from runner.learners.sac.compiled import CompiledSacUpdate
from runner.learners.sac.replay import ReplaySampler
from runner.runs.folder import RunFolder
from runner.system.signals import StopRequest
from runner.training import experiment
from runner.training.loop import Trainer

# A part's time leaves out that of the parts within it. Playing counts whole.
PARTS = {
    "SAC's updates": (CompiledSacUpdate, "train_on_batches"),
    "Drawing their batches": (ReplaySampler, "draw"),
    "The learned reward of those": (Adversarial, "reward"),
    "The discriminator's updates": (Adversarial, "update"),
    "The cloned start": (Learner, "clone_start"),
    "The environments' steps": (EnvPool, "step"),
    "Acting, checking and storing": (Learner, "collect"),
    "Checkpoints": (Trainer, "_save"),
    "Evaluation and selection": (Evaluator, "play"),
}


def profile(words: list[str], path: Path) -> CompiledSacUpdate:
    spent, within, seen = Counter[str](), ["Everything else"], {}

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(self: Any, *arguments: Any) -> Any:
            if within[-1] == "Evaluation and selection":
                return function(self, *arguments)
            within.append(name)
            began, seen[name] = time.perf_counter(), self
            result = function(self, *arguments)
            seconds = time.perf_counter() - began
            spent[within.pop()] += seconds
            spent[within[-1]] -= seconds
            return result

        return wrapper

    for name, (owner, method) in PARTS.items():
        setattr(owner, method, timed(name, getattr(owner, method)))
    config = compose(["device=cpu", "threads=1", "tracking.enabled=false", *words])
    began = time.perf_counter()
    experiment.start(config, RunFolder(path / "run"), experiment.Launch(StopRequest()))
    total = time.perf_counter() - began
    spent[within[0]] += total
    header("Part", "Seconds", "Share")
    for name in (*PARTS, within[0]):
        row(name, f"{spent[name]:.2f}", f"{spent[name] / total:.0%}")
    return seen["SAC's updates"]


@kernel
def products(mlp: Mlp, forwards: int, to_inputs: int, to_weights: int) -> None:
    """The matrix products of that many passes of each kind, and nothing else."""
    for layer in range(len(mlp.layers)):
        weight = layer_parameters(mlp.values, mlp.layers, layer)[0]
        x, h = layer_rows(mlp.units, mlp.layers, layer)
        d_x, delta = layer_rows(mlp.deltas, mlp.layers, layer)
        for _ in range(forwards):
            multiply(h, weight, x, False)
        for _ in range(to_inputs if layer else 0):
            multiply(d_x, weight, delta, True)
        for _ in range(to_weights):
            add_outer_products(layer_parameters(mlp.gradient, mlp.layers, layer)[0], delta, x)


def update_beside_products(update: CompiledSacUpdate) -> None:
    actor, critics, *_, batches, cloning = update._kernel.args[:8]
    all_, own = batches.count, len(range(0, batches.count, update.settings.actor_every))

    def products_alone() -> None:
        products(actor, all_ + own, own, own)
        products(critics.first, 4 * all_ + 2 * own, 2 * all_ + 2 * own, 2 * all_)
        products(cloning.actor, own, own, own)

    whole, alone = (
        min(timeit.repeat(function, number=20, repeat=40)) / 20 / all_ * 1e6
        for function in (lambda: update.train_on_batches(0), products_alone)
    )
    print(f"An update takes {whole:.0f} µs, and its products {alone:.0f}: {whole / alone:.1f}×.")


def compilation(path: Path) -> None:
    code = """
import time, runner.training.experiment, runner.learners.sac, runner.learners.ppo
from runner.training.precompile import load_kernels
began = time.perf_counter()
load_kernels()
print(time.perf_counter() - began)
"""
    variables = ONE_THREAD | {"NUMBA_CACHE_DIR": str(path / "cache")}
    for cache in ("cold", "warm"):
        seconds = float(subprocess.check_output([sys.executable, "-c", code], env=variables))
        print(f"Numba and all kernels take {seconds:.1f} s with a {cache} cache.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for a run of GAIL with SAC")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with workspace() as path:
        update_beside_products(profile(arguments.overrides, path))
        compilation(path)


if __name__ == "__main__":
    main()
