"""A person at the keyboard, who sends SDL key events at fixed moments."""

import gymnasium
import pygame


class Typist(gymnasium.Wrapper):
    """One item of `script` is typed after each frame, and one after each episode.

    In an item, `+left` presses a key, `-left` lets go of it and `left` taps it.
    """

    def __init__(self, env, script):
        super().__init__(env)
        self.items = iter(script.split("|"))

    def render(self):
        self.type()
        return super().render()

    def step(self, action):
        outcome = super().step(action)
        if outcome[2] or outcome[3]:
            self.type()
        return outcome

    def type(self):
        for word in next(self.items, "escape").split():
            kinds = {"+": [pygame.KEYDOWN], "-": [pygame.KEYUP]}
            for kind in kinds.get(word[0], [pygame.KEYDOWN, pygame.KEYUP]):
                key = pygame.key.key_code(word.lstrip("+-"))
                pygame.event.post(pygame.event.Event(kind, key=key))
