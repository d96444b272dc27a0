"""A run's environments, of which never more are open at once than env.instances allows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool
from runner.envs.tally import Tally

# Episodes run side by side, so that one pass of the policy serves this many.
WIDTH = 10


def new_pool(factory: EnvFactory, size: int, tally: Tally | None = None) -> EnvPool:
    if not factory.config.vector:
        return EnvPool(factory, size, tally)
    from runner.envs.batched_pool import BatchedPool  # only now: it imports torch

    return BatchedPool(factory, size, tally)


class Instances:
    """With env.instances=1 all pools share one environment, which is closed last."""

    def __init__(self, factory: EnvFactory, tally: Tally | None = None) -> None:
        self.factory, self.limit, self.tally = factory, factory.config.instances, tally or Tally()
        shared = factory.config.n_envs if factory.config.vector else 1
        self._only = new_pool(factory, shared, self.tally) if self.limit == 1 else None

    @contextmanager
    def pool(self, size: int) -> Iterator[EnvPool]:
        if self._only is not None:
            yield self._only.first(size)
            return
        with closing(new_pool(self.factory, size, self.tally)) as pool:
            yield pool

    def width(self, episodes: int) -> int:
        """How many of these episodes are played side by side, beside training's environments."""
        config = self.factory.config
        if config.vector:  # there the limit counts simulators
            return max(1, min(episodes, WIDTH))
        width = min(episodes, config.n_envs if config.subprocess else WIDTH)
        return max(1, width if self.limit is None else min(width, self.limit - config.n_envs))

    def close(self) -> None:
        if self._only is not None:
            self._only.close()
