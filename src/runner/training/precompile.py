"""`python -m runner.training.precompile` compiles every kernel now, so that no run has to."""

import importlib
import logging


def load_kernels() -> None:
    """From the cache, or by compiling those that it lacks."""
    for name in ("sac", "ppo", "discriminator"):
        importlib.import_module(f"runner.kernels.{name}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("runner").setLevel(logging.INFO)
    load_kernels()
