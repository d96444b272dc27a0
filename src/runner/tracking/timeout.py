"""Telling that a store has hung: a call to it cannot be cut short, so another thread watches."""

import time

SILENCE_SECONDS = 15.0  # how long one call may take


class Timeout:
    def __init__(self) -> None:
        self.reset()

    def reset(self, extra: float = 0.0) -> None:
        """After each answer. What comes next may take `extra` seconds longer than usual."""
        self._since, self._allowed = time.monotonic(), SILENCE_SECONDS + extra

    def overdue(self) -> float:
        """By how many seconds, which is negative while there is still time."""
        return time.monotonic() - self._since - self._allowed

    def complaint(self) -> str:
        return f"no answer for {self._allowed:.0f} s; it may be locked or hung"
