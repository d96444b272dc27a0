"""A window in which a person plays an environment with the keyboard."""

import os
from collections.abc import Collection
from typing import Any

import numpy as np
import pygame

from runner.envs.controls import KeyMap
from runner.envs.factory import Env
from runner.envs.spaces import Observations
from runner.envs.video import first_frame
from runner.errors import InputError

KEEP, DISCARD, STOP = "return", "backspace", "escape"

_PLAYABLE_FPS = 20
_LEAST_SIDE, _CAPTION_HEIGHT = 400, 32  # pixels


class Discarded(Exception):
    """The person gave up the episode."""


class Stopped(Exception):
    """The person ended the recording."""


class Keyboard:
    """`env` must render as rgb_array. Closing it may shut pygame down, so close this first."""

    def __init__(self, env: Env, name: str, keys: KeyMap, fps: float | None) -> None:
        self._env, self._name, self._keys = env, name, keys
        self._fps = fps or min(env.metadata.get("render_fps") or _PLAYABLE_FPS, _PLAYABLE_FPS)
        pygame.display.init()
        pygame.font.init()
        unseen = pygame.display.get_driver() in ("dummy", "offscreen")
        if unseen and not os.environ.get("SDL_VIDEODRIVER"):
            raise InputError(
                "policy=keyboard needs a display, and there is none. Record on a desktop, or "
                "connect with ssh -X."
            )
        self._names = {_key_code(key): key for key in keys.actions}
        self._names |= {pygame.key.key_code(key): key for key in (KEEP, DISCARD, STOP, "space")}
        self._names[pygame.K_KP_ENTER] = KEEP
        self._font, self._clock = pygame.font.Font(None, 22), pygame.time.Clock()
        self._held: list[str] = []  # in the order in which they went down
        self._picture, self._title, self._started = pygame.Surface((1, 1)), "", False

    def prepare(self, title: str) -> None:
        """The next action is an episode's first, and waits until the person is ready."""
        self._title, self._started = title, False

    def act(self, observations: Observations) -> np.ndarray:
        """An `Actor` for the one environment. With no idle action, it waits for a key."""
        frame: Any = self._env.render() if self._started else first_frame(self._env, self._name)
        self._draw(frame)
        pressed = []
        if not self._started:
            caption = f"{self._title}. Start with space or {', '.join(self._keys.actions)}."
            pressed = self._wait_for({*self._keys.actions, "space"}, caption)
            self._started = True
        while True:
            self._show(f"{self._title}. Backspace discards it, and Escape stops.")
            self._clock.tick(self._fps)
            pressed += self._poll()  # a tap counts even if it is over before the step
            if DISCARD in pressed:
                raise Discarded
            if (action := self._keys.action([*self._held, *pressed])) is not None:
                return np.array([action])

    def confirm(self, outcome: str) -> None:
        """Returns if the person keeps the episode."""
        caption = f"{outcome}. Enter keeps it, and Backspace discards it."
        if DISCARD in self._wait_for({KEEP, DISCARD}, caption):
            raise Discarded

    def close(self) -> None:
        pygame.display.quit()

    def _wait_for(self, keys: Collection[str], caption: str) -> list[str]:
        while True:
            self._show(caption)
            if pressed := [key for key in self._poll() if key in keys]:
                return pressed
            self._clock.tick(60)

    def _poll(self) -> list[str]:
        """The keys that went down since the last call."""
        pressed = []
        for event in pygame.event.get():
            key = self._names.get(getattr(event, "key", 0))
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and key == STOP):
                raise Stopped
            if key and event.type in (pygame.KEYDOWN, pygame.KEYUP):
                down = [key] * (event.type == pygame.KEYDOWN)
                self._held = [other for other in self._held if other != key] + down
                pressed += down
        return pressed

    def _draw(self, frame: np.ndarray) -> None:
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        self._picture = pygame.transform.scale_by(picture, -(-_LEAST_SIDE // max(frame.shape)))

    def _show(self, caption: str) -> None:
        width, height = self._picture.get_size()
        size, window = (max(width, 640), height + _CAPTION_HEIGHT), pygame.display.get_surface()
        if window is None or window.get_size() != size:
            window = pygame.display.set_mode(size)
        pygame.display.set_caption(f"{self._name}: {caption}")
        window.fill("black")
        window.blit(self._picture, ((size[0] - width) // 2, 0))
        window.blit(self._font.render(caption, True, "white"), (8, height + 8))
        pygame.display.flip()


def _key_code(name: str) -> int:
    try:
        code = pygame.key.key_code(name)
    except ValueError:
        raise InputError(
            f"keys: '{name}' is not the name of a key. Use names such as a, 1, left or space."
        ) from None
    if pygame.key.name(code) in (KEEP, DISCARD, STOP, "enter"):
        raise InputError(f"keys: the recorder itself uses '{name}'. Choose another key.")
    return code
