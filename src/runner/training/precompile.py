"""`python -m runner.training.precompile` compiles every kernel now, so that no run has to."""

import importlib
import logging

_KERNEL_MODULES = (
    "runner.learners.sac.compiled_update",
    "runner.learners.ppo.compiled_update",
    "runner.algos.discriminator.compiled_update",
)


def load_kernels() -> None:
    """From the cache, or by compiling those that it lacks."""
    for name in _KERNEL_MODULES:
        importlib.import_module(name)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("runner").setLevel(logging.INFO)
    load_kernels()
