"""`python -m runner.training.precompile` compiles every kernel now, so that no run has to."""

import importlib
import logging

KERNEL_MODULES = (
    "runner.learners.sac.compiled_update",
    "runner.learners.ppo.compiled_update",
    "runner.algos.discriminator.compiled_update",
)

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("runner").setLevel(logging.INFO)
    for name in KERNEL_MODULES:
        importlib.import_module(name)
