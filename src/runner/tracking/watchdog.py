"""Telling a store that does not answer from a machine that is only busy."""

import math
import os
import time
from collections.abc import Callable

SILENCE_SECONDS = 4.0  # how long a store may keep an idle machine waiting
MAX_SLOWDOWN = 8.0
_WORKING_CPU_SHARE = 0.02
_UPLOAD_SECONDS, _SLOWEST_BYTES_PER_SECOND = 20.0, 20_000


class Watchdog:
    """Runs out when this process has neither finished a step nor computed for a while."""

    _slowdown = 1.0  # of the machine, so every watchdog shares it

    def __init__(self, seconds: float = SILENCE_SECONDS) -> None:
        self._seconds = seconds
        self._progress = time.monotonic()
        self._sample = (time.monotonic(), time.process_time())

    def reset(self) -> None:
        self._progress = time.monotonic()

    def pause(self) -> None:
        """Until the next `reset`, the wait is not the store's fault."""
        self._progress = math.inf

    def expect_upload(self, size: int) -> None:
        """An upload shows no progress until it ends, so the silence begins when it should have."""
        self._progress = time.monotonic() + _UPLOAD_SECONDS + size / _SLOWEST_BYTES_PER_SECOND

    def measure(self, computation: Callable[[], object]) -> None:
        """Run `computation`, and learn from it how much slower than an idle one the machine is."""
        wall, cpu = time.monotonic(), time.process_time()
        computation()
        wall, cpu = time.monotonic() - wall, time.process_time() - cpu
        if cpu > 0.2:
            Watchdog._slowdown = max(1.0, wall / cpu)
        self.reset()

    def silence(self) -> float:
        """Seconds since the last progress. Poll it, from one thread."""
        now, cpu = time.monotonic(), time.process_time()
        then, cpu_then = self._sample
        if now - then >= 1:
            if cpu - cpu_then > _WORKING_CPU_SHARE * (now - then):
                self._progress = max(self._progress, then)
            self._sample = (now, cpu)
        return now - self._progress

    def expired(self) -> bool:
        # The store may share this machine: a local server, or other writers of one SQLite file.
        load = os.getloadavg()[0] / (os.cpu_count() or 1)
        return self.silence() > self._seconds * min(max(self._slowdown, load), MAX_SLOWDOWN)

    def complaint(self) -> str:
        return f"no answer for {self.silence():.0f} s; it may be locked or hung"
