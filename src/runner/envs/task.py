"""What the rest of the package needs to know about an environment."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from gymnasium import spaces

from runner.envs.spaces import ObservationCodec, Space
from runner.errors import InputError

if TYPE_CHECKING:
    from runner.envs.pool import Step


@dataclass(frozen=True)
class Task:
    name: str
    observation_space: Space
    action_space: Space
    max_episode_steps: int | None
    fingerprint: str | None = None  # of an environment function, whose name says nothing
    gives_reward: bool = True  # False once a step has given None
    drift: str | None = None  # why a wrapper that rescales as it goes spoils a new run
    flat_images: bool = False  # see ObservationCodec
    probe: "Step | None" = None

    @property
    def codec(self) -> ObservationCodec:
        return ObservationCodec(self.observation_space, self.flat_images)

    def check_steady(self) -> None:
        if self.drift:
            raise InputError(self.drift)

    def laid_out_like(self, trained: Space, flat_images: bool) -> Self:
        """The same task, with its inputs where a network that was trained earlier expects them."""
        own = self.observation_space
        if isinstance(own, spaces.Dict) and isinstance(trained, spaces.Dict):
            own = spaces.Dict([(key, own[key]) for key in trained])
        return replace(self, observation_space=own, flat_images=flat_images)
