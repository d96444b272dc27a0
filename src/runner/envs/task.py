"""What the rest of the package needs to know about an environment."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from gymnasium import spaces

from runner.envs.limits import Limits
from runner.envs.spaces import Angle, ObservationCodec, Space
from runner.envs.window import Window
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
    on_gpu: bool = False  # whether it is a batched simulator whose tensors are on one
    flat_images: bool = False  # see ObservationCodec
    probe: "Step | None" = None
    window: Window | None = None  # if the spaces and the probe are those of a history or of chunks
    limits: Limits | None = None  # of a robot's single actions
    # If images have become features: the observation space before that, and their keys.
    unencoded: tuple[Space, tuple[str, ...]] | None = None
    angles: tuple[Angle, ...] = ()  # that the networks read as a sine and a cosine

    @property
    def codec(self) -> ObservationCodec:
        features = self.unencoded[1] if self.unencoded else ()
        layout = self.flat_images, self.history, features, self.angles
        return ObservationCodec(self.observation_space, *layout)

    @property
    def with_images(self) -> Self:
        if not self.unencoded:
            return self
        return replace(self, observation_space=self.unencoded[0], probe=None, unencoded=None)

    @property
    def history(self) -> int:
        return self.window.history if self.window else 1

    @property
    def chunk(self) -> int:
        return self.window.chunk if self.window else 1

    @property
    def plain(self) -> Self:
        """With the environment's own spaces."""
        task = replace(self.with_images, angles=())
        if not (window := self.window):
            return task
        own = {"observation_space": window.observation_space, "action_space": window.action_space}
        return replace(task, **own, probe=None, window=None)  # type: ignore[arg-type]

    def check_steady(self) -> None:
        if self.drift:
            raise InputError(self.drift)

    def laid_out_like(self, trained: Space, flat_images: bool) -> Self:
        """The same task, with its inputs where a network that was trained earlier expects them."""
        own = self.observation_space
        if isinstance(own, spaces.Dict) and isinstance(trained, spaces.Dict):
            own = spaces.Dict([(key, own[key]) for key in trained])
        return replace(self, observation_space=own, flat_images=flat_images)
