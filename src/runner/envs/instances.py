"""A run's environments, of which never more are open at once than env.instances allows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from runner.envs.factory import EnvFactory
from runner.envs.pool import EnvPool

# Episodes run side by side, so that one pass of the policy serves this many.
_WIDTH = 10


class Instances:
    """With env.instances=1 every pool is the same one, which is opened once and closed last."""

    def __init__(self, factory: EnvFactory) -> None:
        self.factory, self.limit = factory, factory.config.instances
        self._only = EnvPool(factory, 1) if self.limit == 1 else None

    @contextmanager
    def pool(self, size: int) -> Iterator[EnvPool]:
        if self._only is not None:
            yield self._only
            return
        with closing(EnvPool(self.factory, size)) as pool:
            yield pool

    def width(self, episodes: int) -> int:
        """How many of these episodes are played side by side, beside training's environments."""
        config = self.factory.config
        width = min(episodes, config.n_envs if config.subprocess else _WIDTH)
        return width if self.limit is None else max(1, min(width, self.limit - config.n_envs))

    def close(self) -> None:
        if self._only is not None:
            self._only.close()
